"""Where alerts go. A sink sends one line, or raises."""

import os
import socket
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple
from urllib.parse import urlsplit

from flowsieve.errors import FlowsieveError
from flowsieve.runtime.settings import Format
from flowsieve.sinks.formats import FORMATS

if TYPE_CHECKING:
    import httpx

_TIMEOUT_SECONDS = 10
_SYSLOG_PORT = 514
_SYSLOG_PRIORITY = 16 * 8 + 4  # local0.warning
_REFUSAL_SECONDS = 0.02


class RejectedError(Exception):
    """The receiver will never take this alert, so trying again would only hold up the rest."""


class Sink(ABC):
    kind: ClassVar[str]

    def __init__(self, address: str) -> None:
        self.address = address
        """What its spool is named after. It may hold a secret, so it is never shown."""

    @abstractmethod
    def send(self, line: bytes) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Let go of any connection. The next `send` makes a new one."""


class StandardOutput(Sink):
    kind = "stdout"

    def send(self, line: bytes) -> None:
        # Not through sys.stdout: a thread stuck on a full pipe would hold its lock at exit.
        with open(1, "wb", closefd=False) as output:
            output.write(line + b"\n")


class File(Sink):
    kind = "file"

    def __init__(self, address: str) -> None:
        self._path = Path(address.removeprefix("file:").removeprefix("//")).expanduser().absolute()
        if self._path.is_dir():
            raise ValueError("it names a folder, not a file")
        super().__init__(str(self._path))

    def send(self, line: bytes) -> None:
        # Opened each time, so the file can be rotated.
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o640)) as file:
            file.write(b"\n" * self._ends_mid_line() + line + b"\n")

    def _ends_mid_line(self) -> bool:
        """As it does after a write to a full disk."""
        if not self._path.is_file() or not self._path.stat().st_size:
            return False
        with self._path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() != b"\n"


class Syslog(Sink):
    """RFC 5424 over UDP, over TCP one message a line, or to a local socket."""

    kind = "syslog"

    def __init__(self, address: str) -> None:
        super().__init__(address)
        parts = urlsplit(address)
        self._tcp = parts.scheme == "syslog+tcp"
        self._host, self._port = parts.hostname, parts.port or _SYSLOG_PORT
        self._path = parts.path or "/dev/log"
        if not self._host and (self._tcp or not self._path.startswith("/")):
            raise ValueError("write syslog://HOST[:PORT], syslog+tcp://HOST[:PORT] or syslog:PATH")

    def send(self, line: bytes) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        header = f"<{_SYSLOG_PRIORITY}>1 {now} {socket.gethostname()} flowsieve {os.getpid()}"
        message = f"{header} incident - ".encode() + line
        if not self._host:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.settimeout(_TIMEOUT_SECONDS)
                # Local daemons expect the older, shorter header.
                link.sendto(b"<%d>flowsieve: %b" % (_SYSLOG_PRIORITY, line), self._path)
        elif self._tcp:
            # A write to a kept connection succeeds even when the peer has gone.
            with socket.create_connection((self._host, self._port), _TIMEOUT_SECONDS) as link:
                link.sendall(message + b"\n")
        else:
            self._send_datagram(message)

    def _send_datagram(self, message: bytes) -> None:
        found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM)
        for left, (family, kind, _, _, address) in reversed(list(enumerate(reversed(found)))):
            try:
                with socket.socket(family, kind) as link, suppress(TimeoutError):
                    link.connect(address)
                    link.send(message)
                    # Nothing answers, but a host with no listener says so, and that raises here.
                    link.settimeout(_REFUSAL_SECONDS)
                    link.recv(1)
                return
            except OSError:
                if not left:
                    raise


class Webhook(Sink):
    kind = "webhook"
    # Any other failure, a wrong password or path included, can be put right at the receiver.
    _FINAL = (400, 413, 422)

    def __init__(self, address: str) -> None:
        super().__init__(address)
        parts = urlsplit(address)
        if not parts.hostname or parts.port == 0:
            raise ValueError("the URL has no host and port to reach")
        self._client: httpx.Client | None = None

    def send(self, line: bytes) -> None:
        import httpx

        self._client = self._client or httpx.Client(timeout=_TIMEOUT_SECONDS)
        headers = {"Content-Type": "application/json", "User-Agent": "flowsieve"}
        # Streamed, so that the reply's body, whatever its size, is never read.
        with self._client.stream("POST", self.address, content=line, headers=headers) as reply:
            if not reply.is_success:
                final = reply.status_code in self._FINAL
                raise (RejectedError if final else ConnectionError)(f"HTTP {reply.status_code}")

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None


SINKS: dict[str, type[Sink]] = {
    "stdout": StandardOutput,
    "file": File,
    "syslog": Syslog,
    "syslog+tcp": Syslog,
    "http": Webhook,
    "https": Webhook,
}


class Route(NamedTuple):
    sink: Sink
    form: Format


def parse_routes(texts: list[str], default: Format) -> list[Route]:
    routes = {}
    for number, text in enumerate(texts, 1):
        prefix, _, rest = text.partition("+")
        form = next((name for name in FORMATS if name == prefix), None)
        address = rest if form else text
        if address != "none":
            try:
                sink = _sink("stdout" if address == "-" else address)
            except ValueError as error:
                # By number, since a URL may hold a secret.
                raise FlowsieveError(f"--alerts, sink {number}: {error}") from None
            routes[sink.address, form or default] = Route(sink, form or default)
    return list(routes.values())


def _sink(address: str) -> Sink:
    scheme, colon, _ = address.partition(":")
    if scheme.lower() in SINKS and (colon or scheme in ("stdout", "syslog")):
        return SINKS[scheme.lower()](address)
    if not colon and any(mark in address for mark in "./"):
        return File(address)
    raise ValueError(
        "expected stdout, file:PATH, syslog://HOST, syslog+tcp://HOST, an http(s) URL or none"
    )
