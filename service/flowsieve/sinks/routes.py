"""Read `--alerts`: `[FORMAT+]SINK[#OPTION=VALUE&...]`."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from urllib.parse import quote, unquote

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import SEVERITIES, Subscription
from flowsieve.sinks.formats import FORMATS, Format
from flowsieve.sinks.messages import Apprise
from flowsieve.sinks.senders import File, RejectedError, Sink, StandardOutput, Syslog
from flowsieve.sinks.webhooks import Alertmanager, Elasticsearch, Splunk, Webhook

SCHEMES: dict[str, type[Sink]] = {
    "stdout": StandardOutput,
    "file": File,
    "syslog": Syslog,
    "syslog+tcp": Syslog,
    "http": Webhook,
    "https": Webhook,
}
RECEIVERS: dict[str, type[Sink]] = {
    each.kind: each for each in (Alertmanager, Splunk, Elasticsearch, Apprise)
}
"""These stand before a URL, as in `splunk+https://`."""

# A chat's URL may end in `#channel`, and that in `?key=value`.
_OPTIONS = re.compile(r"#(\w+=[^#]*)$")
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+): *([!-~]+(?: +[!-~]+)*) *", re.ASCII)


@dataclass
class Route:
    sink: Sink
    form: Format
    subscription: Subscription
    label: str = ""
    """Its name in logs and metrics: `webhook`, `webhook-2` and so on."""

    def send(self, notice: Record, console_url: str | None) -> str | None:
        link = console_url and f"{console_url.rstrip('/')}/#/incidents/{quote(notice['id'])}"
        try:
            body = self.sink.body(notice, self.form, link)
        except (KeyError, TypeError, ValueError) as error:
            raise RejectedError(f"it cannot be put in this sink's format: {error!r}") from error
        return self.sink.send(body)


def parse_routes(texts: list[str], default: Format) -> list[Route]:
    routes = {}
    for number, text in enumerate(texts, 1):
        try:
            if route := _route(text, default):
                routes[route.subscription.sink] = route
        except ValueError as error:
            # By number, since a URL may hold a secret.
            raise FlowsieveError(f"--alerts, sink {number}: {error}") from None
    seen: Counter[str] = Counter()
    for route in routes.values():
        kind = route.sink.kind
        seen[kind] += 1
        route.label = kind if seen[kind] == 1 else f"{kind}-{seen[kind]}"
    return list(routes.values())


def _route(text: str, default: Format) -> Route | None:
    prefix, _, rest = text.partition("+")
    named = next((name for name in FORMATS if name == prefix), None)
    address, options, *_ = [*_OPTIONS.split(rest if named else text), ""]
    if address == "none":
        return None
    sink = _sink("stdout" if address == "-" else address)
    if named and sink.own_form not in (None, named):
        raise ValueError(f"{sink.kind} has a format of its own; leave out '{named}+'")
    form = sink.own_form or named or default
    lowest, headers = _read_options(options, sink)
    # Version 0.1 named its spools like this, and the migration relies on that.
    name = f"{sink.kind}-{form}-{_digest(sink.address + ''.join(headers))}"
    without_secrets = re.sub(r"(?<=//)[^/]*@|\?.*", "", sink.address)
    receiver = _digest(sink.kind + without_secrets)
    return Route(sink, form, Subscription(name, receiver, lowest, sink.once))


def _sink(address: str) -> Sink:
    receiver, _, url = address.partition("+")
    if receiver.lower() in RECEIVERS:
        return RECEIVERS[receiver.lower()](url)
    scheme, colon, rest = address.partition(":")
    if scheme.lower() in SCHEMES and (colon or scheme in ("stdout", "syslog")):
        return SCHEMES[scheme.lower()](address)
    if rest.startswith("//"):
        return Apprise(address)
    if not colon and any(mark in address for mark in "./"):
        return File(address)
    raise ValueError(
        "expected stdout, file:PATH, syslog://HOST, syslog+tcp://HOST, an http(s) URL, "
        f"{', '.join(f'{name}+URL' for name in RECEIVERS)} or none"
    )


def _read_options(options: str, sink: Sink) -> tuple[int, list[str]]:
    """Gives the lowest severity, and the headers that were set on the sink."""
    lowest, headers = SEVERITIES.index(sink.lowest), []
    for option in filter(None, options.split("&")):
        name, _, value = option.partition("=")
        if name == "severity":
            if value not in SEVERITIES:
                raise ValueError(f"severity is one of {', '.join(SEVERITIES)}")
            lowest = SEVERITIES.index(value)
        elif name == "header":
            if not isinstance(sink, Webhook):
                raise ValueError(f"a {sink.kind} sink takes no header option")
            if not (header := _HEADER.fullmatch(unquote(value))):
                raise ValueError("write a header as header=NAME:VALUE, in ASCII on one line")
            sink.headers[header[1].lower()] = header[2]
            headers.append(header[0])
        else:
            raise ValueError("the options after # are severity=LEVEL and header=NAME:VALUE")
    return lowest, headers


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
