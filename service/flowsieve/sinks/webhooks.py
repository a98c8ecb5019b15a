"""Sinks that speak HTTP: a plain webhook, Alertmanager, Splunk and Elasticsearch."""

import hashlib
import time
import uuid
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import unquote, urlsplit

from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import CLOSE_AFTER, epoch_seconds
from flowsieve.sinks.formats import FORMATS, Format, as_line
from flowsieve.sinks.messages import headline
from flowsieve.sinks.senders import TIMEOUT_SECONDS, RejectedError, Sink
from flowsieve.times import iso_time

if TYPE_CHECKING:
    import httpx

# Any other failure, a wrong password or path included, can be put right and retried.
_REJECTIONS = (400, 413, 422)
_LONGEST_ANSWER = 300


class Webhook(Sink):
    kind = "webhook"
    _METHOD: ClassVar[str] = "POST"
    _ALSO_TAKEN: ClassVar[tuple[int, ...]] = ()

    def __init__(self, address: str) -> None:
        super().__init__(address)
        try:
            self._parts = urlsplit(address)
            reachable = self._parts.hostname and self._parts.port != 0
        except ValueError:  # its message quotes the URL
            reachable = False
        if not reachable or self._parts.scheme not in ("http", "https"):
            raise ValueError("write http://HOST[:PORT] or https://HOST[:PORT], and a path if any")
        self.headers = {"content-type": "application/json", "user-agent": "flowsieve"}
        self._client: httpx.Client | None = None

    def send(self, line: bytes) -> str:
        import httpx

        self._client = self._client or httpx.Client(timeout=TIMEOUT_SECONDS)
        url = self._url(line)
        # Streamed, so that only the start of the reply is read, whatever its size.
        with self._client.stream(self._METHOD, url, content=line, headers=self.headers) as reply:
            status = f"HTTP {reply.status_code}"
            if reply.status_code in _REJECTIONS:
                raise RejectedError(f"{status} {_start_of(reply)}".strip())
            if not reply.is_success and reply.status_code not in self._ALSO_TAKEN:
                # Without the reply's text: an error page may repeat the URL and its secret.
                raise ConnectionError(f"{status} {reply.reason_phrase}")
            return status

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def _url(self, line: bytes) -> str:
        return self.address

    def _url_with_path(self, path: str) -> str:
        return self._parts._replace(path=path).geturl()


class Alertmanager(Webhook):
    """An alert fires while its incident is open and not dismissed."""

    kind = "alertmanager"
    own_form = "json"
    lowest = "medium"
    # Alertmanager resolves what is not sent again. An open incident is, well within this time.
    _FIRES_FOR = 2 * CLOSE_AFTER

    def body(self, notice: Record, form: Format, link: str | None) -> bytes:
        now = time.time()
        firing = notice["status"] == "open" and notice.get("triage") != "false-positive"
        # Labels identify an alert, so they hold only what an incident keeps, and its severity.
        labels = {
            "alertname": "FlowsieveIncident",
            "incident": notice["id"],
            "family": notice["family"],
            "severity": notice["severity"],
            **({"site": notice["site"]} if notice.get("site") else {}),
        }
        facts = ("host", "source", "destination", "port", "name", "flows", "triage", "note")
        alert = {
            "labels": labels,
            "annotations": {
                "summary": headline(notice),
                "description": notice["reason"],
                **{key: str(notice[key]) for key in facts if notice.get(key)},
            },
            "endsAt": iso_time(now + self._FIRES_FOR * firing),
            **({"generatorURL": link} if link else {}),
        }
        if earlier := notice.get("previous_severity"):
            ended = {"labels": labels | {"severity": earlier}, "endsAt": iso_time(now)}
            return as_line([alert | ended, alert])
        return as_line([alert])

    def _url(self, line: bytes) -> str:
        base = self._parts.path.rstrip("/").removesuffix("/api/v2/alerts")
        return self._url_with_path(f"{base}/api/v2/alerts")


class Splunk(Webhook):
    """The HTTP Event Collector. Its token stands where a URL has the user name."""

    kind = "splunk"

    def __init__(self, address: str) -> None:
        super().__init__(address)
        parts = self._parts
        if token := parts.password or parts.username:
            self.headers["authorization"] = f"Splunk {unquote(token)}"
        # A token with indexer acknowledgement refuses requests that name no channel.
        self.headers["x-splunk-request-channel"] = str(uuid.uuid4())
        self._parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])

    def body(self, notice: Record, form: Format, link: str | None) -> bytes:
        return as_line(
            {
                "time": round(epoch_seconds(notice["time"]), 3),
                "source": "flowsieve",
                "sourcetype": "_json",
                "event": FORMATS[form](notice),
            }
        )

    def _url(self, line: bytes) -> str:
        return self._url_with_path(self._parts.path.rstrip("/") or "/services/collector/event")


class Elasticsearch(Webhook):
    """`_create` works on an index and on a data stream. Its id makes a repeat harmless."""

    kind = "elasticsearch"
    own_form = "ecs"
    _METHOD = "PUT"
    _ALSO_TAKEN = (409,)

    def _url(self, line: bytes) -> str:
        target = self._parts.path.rstrip("/").removesuffix("/_doc")
        document = hashlib.sha256(line).hexdigest()[:32]
        return self._url_with_path(
            f"{target or '/logs-flowsieve.incident-default'}/_create/{document}"
        )


def _start_of(reply: httpx.Response) -> str:
    text = next(reply.iter_text(), "")[:_LONGEST_ANSWER]
    return "".join(each if each.isprintable() else " " for each in text)
