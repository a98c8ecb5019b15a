"""Alerts for people: a short message, sent to chat, mail or a pager through Apprise."""

import json
import logging
import re

from flowsieve.incidents.changes import Record
from flowsieve.sinks.formats import Format, as_line
from flowsieve.sinks.senders import Sink

# What chat services take for a mention, a link or code.
_MARKUP = re.compile(r"[<>@`]|://|\]\(")


def headline(notice: Record) -> str:
    what = notice.get("attack_type") or notice["family"]
    what = notice["family"] if what == "unknown" else what
    host = notice.get("host") or notice["source"] or notice["destination"]
    title = f"{notice['severity'].capitalize()} severity: {what}"
    return title + (f", {host}" if host else "")


def message(notice: Record, link: str | None) -> tuple[str, str]:
    """A title and a body. Names come from the traffic, so none is left as a link."""
    technique = notice["technique"]
    lines = [
        notice["reason"],
        notice.get("name") and f"Domain: {notice['name']}",
        notice.get("site") and f"Site: {notice['site']}",
        f"First seen: {notice['first_seen'][:19].replace('T', ' ')} UTC",
        technique and f"ATT&CK: {technique['id']} {technique['name']}",
    ]
    if name := notice.get("name"):
        lines = [line and line.replace(name, name.replace(".", "[.]")) for line in lines]
    body = [*map(_plain, filter(None, lines)), link or f"Incident {notice['id']}"]
    return _plain(headline(notice)), "\n".join(body)


class Apprise(Sink):
    kind = "apprise"
    own_form = "json"
    lowest = "medium"
    once = True

    def __init__(self, address: str) -> None:
        import apprise

        super().__init__(address)
        # It would log each retry, with parts of the URL. Its reasons are reported from here.
        logging.getLogger(apprise.LOGGER_NAME).propagate = False
        # With no image, since that would be fetched from Apprise's own site.
        asset = apprise.AppriseAsset(app_id="flowsieve", app_desc="flowsieve", image_url_mask="")
        self._services = apprise.Apprise(asset=asset)
        if not self._services.add([address]):
            raise ValueError("Apprise knows no such service, or the URL lacks a part that it needs")

    def body(self, notice: Record, form: Format, link: str | None) -> bytes:
        title, body = message(notice, link)
        level = "failure" if notice["severity"] in ("high", "critical") else "warning"
        return as_line({"title": title, "body": body, "notify_type": level})

    def send(self, line: bytes) -> None:
        result = self._services.notify(**json.loads(line), body_format="text")
        if not result:
            raise ConnectionError(" ".join(entry.message for entry in result.logs()) or "it failed")


def _plain(text: str) -> str:
    return _MARKUP.sub(" ", "".join(each if each.isprintable() else " " for each in text))
