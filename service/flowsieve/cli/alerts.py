"""`flowsieve alerts`: try the sinks, list the alerts that are kept, and send them again."""

import argparse
import secrets
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from flowsieve.cli.options import add_settings, read_settings
from flowsieve.errors import FlowsieveError
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import StoredIncident
from flowsieve.incidents.store import Database, outbox, state_root
from flowsieve.runtime.settings import Options
from flowsieve.sinks.dispatch import send_alert
from flowsieve.sinks.formats import Format
from flowsieve.sinks.routes import Route, parse_routes
from flowsieve.sinks.senders import RejectedError
from flowsieve.times import iso_time


class SinkSettings(Options, BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FLOWSIEVE_", env_ignore_empty=True, enable_decoding=False
    )

    alerts: list[str] = Field(["stdout"], description="a sink, as for `serve`")
    alert_format: Format = Field("json", description="the format of sinks that name none")
    console_url: str | None = Field(None, description="the console's address, for links in alerts")
    state_dir: Path | None = Field(None, description="the state folder, as for `serve`")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for name, action, summary in (
        ("test", _test, "send a trial alert to each sink, and print its answer"),
        ("list", _list, "count the alerts that wait or were rejected, by sink"),
        ("resend", _resend, "send rejected alerts again"),
    ):
        own = actions.add_parser(name, help=summary, description=summary)
        own.set_defaults(action=action)
        add_settings(own, SinkSettings)
    own.add_argument(
        "--from",
        dest="old_sink",
        metavar="NAME",
        help="send all alerts kept for this sink, as `list` names it, to the one in --alerts",
    )


def run(args: argparse.Namespace) -> int:
    settings = read_settings(args, SinkSettings)
    routes = parse_routes(settings.alerts, settings.alert_format)
    try:
        return 0 if args.action(args, settings, routes) else 1
    except sqlite3.Error as error:
        raise FlowsieveError(f"cannot use the store: {error}") from error


def _test(_: argparse.Namespace, settings: SinkSettings, routes: list[Route]) -> bool:
    if not routes:
        raise FlowsieveError("there is no sink to try; give --alerts")
    notice, all_took_it = _trial_notice(), True
    for route in routes:
        try:
            with closing(route.sink):
                answer = route.send(notice, settings.console_url)
            print(f"{route.label}: sent" + (f" ({answer})" if answer else ""), flush=True)
        except Exception as error:  # each sink's library has errors of its own
            print(f"{route.label}: failed: {_in_words(error)}", flush=True)
            all_took_it = False
    return all_took_it


def _list(_: argparse.Namespace, settings: SinkSettings, routes: list[Route]) -> bool:
    with closing(_database(settings)) as database:
        backlogs = outbox.backlogs(database)
    labels = {route.subscription.sink: f" ({route.label})" for route in routes}
    for sink, waiting, rejected, answer in backlogs:
        counts = f"{waiting:,} waiting, {rejected:,} rejected" + (f" ({answer})" if answer else "")
        print(f"{sink}{labels.get(sink, '')}: {counts}")
    if not backlogs:
        print("No alert is waiting.")
    return True


def _resend(args: argparse.Namespace, settings: SinkSettings, routes: list[Route]) -> bool:
    if "alerts" not in settings.model_fields_set:
        routes = []
    with closing(_database(settings)) as database:
        backlogs = {each.sink: each for each in outbox.backlogs(database)}
        if args.old_sink:
            if len(routes) != 1:
                raise FlowsieveError("--from needs exactly one sink in --alerts")
            if args.old_sink not in backlogs:
                raise FlowsieveError(
                    "--from: no alerts are kept for it; see `flowsieve alerts list`"
                )
            alerts = outbox.kept(database, args.old_sink, waiting_too=True)
            return _send_now(database, alerts, routes[0], settings)
        given, all_sent = {route.subscription.sink: route for route in routes}, True
        rejecting = [sink for sink, backlog in backlogs.items() if backlog.rejected]
        for sink in rejecting:
            if sink in given:
                all_sent &= _send_now(database, outbox.kept(database, sink), given[sink], settings)
            else:
                count = outbox.queue_again(database, sink)
                print(f"{sink}: {count:,} queued again, for a server that has this sink")
        if not rejecting:
            print("No alert was rejected.")
        return all_sent


def _send_now(
    database: Database, alerts: list[outbox.Alert], route: Route, settings: SinkSettings
) -> bool:
    sent, answer = 0, None
    with closing(route.sink):
        for alert in alerts:
            try:
                send_alert(route, alert, settings.console_url)
            except RejectedError as error:
                answer = str(error)
            except Exception as error:
                answer = _in_words(error)
                break
            else:
                outbox.finish(database, alert.number or 0, None)
                sent += 1
    rest = f", {len(alerts) - sent:,} still kept: {answer}" if answer else ""
    # Standard output may be the sink.
    print(
        f"{route.label}: {sent:,} sent{rest}",
        file=sys.stderr if route.sink.kind == "stdout" else sys.stdout,
    )
    return answer is None


def _database(settings: SinkSettings) -> Database:
    if not (root := settings.state_dir or state_root(None)):
        raise FlowsieveError("there is no state folder; give --state-dir")
    return Database.existing(root)


def _in_words(error: Exception) -> str:
    return str(error) or type(error).__name__


def _trial_notice() -> Record:
    now, source, destination = time.time(), "192.0.2.1", "192.0.2.2"
    record: Record = {
        "id": f"test-{secrets.token_hex(4)}",
        "status": "open",
        "family": "unknown",
        "attack_type": "test",
        "technique": None,
        "severity": "medium",
        "source": source,
        "destination": destination,
        "port": 9,
        "first_seen": iso_time(now),
        "last_seen": iso_time(now),
        "flows": 1,
        "reason": "This is a test from `flowsieve alerts test`. Nothing was detected.",
        "evidence": {
            **dict.fromkeys(("sources", "destinations", "ports"), 1),
            **dict.fromkeys(("packets", "bytes"), 0),
            "top_sources": {source: 1},
            "top_destinations": {destination: 1},
            "top_ports": {"9": 1},
            "protocols": {"tcp": 1},
            "models": {},
            "highest_score": 0.0,
        },
        "samples": [],
    }
    return StoredIncident(record, "open", now, host=source).notice("opened", now)
