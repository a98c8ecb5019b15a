"""Local lists of known-bad addresses, networks and domains."""

import logging
import re
import time
from collections.abc import Sequence
from ipaddress import ip_network
from pathlib import Path

from flowsieve.context.networks import Network, Ranges
from flowsieve.errors import FlowsieveError

_CHECK_SECONDS = 2
_DOMAIN = re.compile(r"(?:\*?\.)?((?:[\w-]+\.)+[^\W\d_][\w-]*)\.?")
_SEPARATORS = re.compile(r"[\s,;]+")
# Lists in the form of a hosts file put one of these before each name.
_SINKS = ("0.0.0.0", "127.0.0.1")

log = logging.getLogger(__name__)


class Intel:
    """Each line is an entry; `#` and `;` start a comment. A domain covers its subdomains."""

    def __init__(self, paths: Sequence[str | Path]) -> None:
        self._paths = list(map(Path, paths))
        self._versions, self._checked_at = self._current_versions(), time.monotonic()
        self.networks, self._domains = _read(self._paths)

    def refresh(self) -> None:
        """Read the files again if they have changed. If that fails, the earlier entries stay."""
        if time.monotonic() - self._checked_at < _CHECK_SECONDS:
            return
        self._checked_at, versions = time.monotonic(), self._current_versions()
        if versions != self._versions:
            self._versions = versions
            try:
                self.networks, self._domains = _read(self._paths)
            except FlowsieveError as error:
                log.error("keeping the earlier lists", extra={"error": str(error)})

    def listed_domain(self, name: str) -> str | None:
        name = name.lower().partition(":")[0].rstrip(".")
        while name and name not in self._domains:
            name = name.partition(".")[2]
        return name or None

    def _current_versions(self) -> list[tuple[int, int] | None]:
        states = (path.stat() if path.exists() else None for path in self._paths)
        return [state and (state.st_mtime_ns, state.st_size) for state in states]


def _read(paths: list[Path]) -> tuple[Ranges, frozenset[str]]:
    networks: list[Network] = []
    domains: set[str] = set()
    for path in paths:
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise FlowsieveError(f"cannot read the list {path}: {error}") from error
        before, unread = len(networks) + len(domains), []
        for number, line in enumerate(lines, 1):
            words = _SEPARATORS.split(line.partition("#")[0].strip().lower().replace("[.]", "."))
            entry = words[-1 if words[0] in _SINKS else 0].strip('"')
            if domain := _DOMAIN.fullmatch(entry):
                domains.add(domain[1])
            elif entry and entry not in _SINKS:
                try:
                    networks.append(ip_network(entry, strict=False))
                except ValueError:
                    unread.append(number)
        if unread:
            problem = f"{path}: line {unread[0]} is not an address, a network or a domain"
            if before == len(networks) + len(domains):
                raise FlowsieveError(problem)
            log.warning(problem, extra={"lines_left_out": len(unread)})
    return Ranges.of({1: networks}), frozenset(domains)
