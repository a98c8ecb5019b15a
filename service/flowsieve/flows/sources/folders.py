"""Find logs where Zeek, Suricata and logrotate leave them."""

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from flowsieve.errors import UnreadableInputError
from flowsieve.flows.flows import Flows
from flowsieve.flows.reader import read_header
from flowsieve.flows.sources.batches import OnFailure

_COMPRESSED = r"\.(?:gz|zst|bz2|xz|zip)"
_COMPRESSED_SUFFIX = re.compile(rf"{_COMPRESSED}$")
_STAMP = r"(?:[._-]\d[\d._:+TZ-]*)?"
_DATED_FOLDER = re.compile(r"\d{4}-\d\d-\d\d")
_LOG_NAME = re.compile(r"[^.]*?(?=[_-]\d|\.|$)")
_ZEEK_LIVE_FOLDER = "current"

_OUTPUT_COLUMNS = frozenset(("verdict", "model", "file", "record"))
_FLOW_LOGS = ("conn", "eve")
_NAME_LOGS = ("dns", "ssl", "http", "quic")
# Leaving these unopened saves time. The first two repeat the connections of conn.log.
_OTHER_LOGS = frozenset((
    "conn_long", "open_conn", "conn-summary", "analyzer", "broker", "capture_loss", "cluster",
    "dce_rpc", "dhcp", "dpd", "fast", "files", "ftp", "intel", "irc", "kerberos", "known_certs",
    "known_hosts", "known_services", "ldap", "ldap_search", "loaded_scripts", "mysql", "notice",
    "ntlm", "ntp", "ocsp", "packet_filter", "pe", "prof", "radius", "rdp", "reporter", "sip",
    "smb_files", "smb_mapping", "smtp", "snmp", "software", "ssh", "stats", "stderr", "stdout",
    "telemetry", "traceroute", "tunnel", "weird", "x509",
))  # fmt: skip
# The first two hold files taken from the traffic, whose content anyone can choose.
_OTHER_FOLDERS = ("extract_files", "filestore", "lost+found")


class Found(NamedTuple):
    path: str
    status: os.stat_result


def files_in(folder: str, on_failure: OnFailure) -> list[Found]:
    """Every file that may be a log, once each, however many links lead to it."""
    found: list[Found] = []
    visited: set[tuple[int, int]] = set()
    pending = [folder]
    for path in pending:
        try:
            status = Path(path).stat()
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                pending += _entries(path, _may_be_log)
            elif stat.S_ISREG(status.st_mode) and status.st_size:
                found.append(Found(path, status))
        except FileNotFoundError:
            continue  # a broken link, or a log that has just been rotated
        except OSError as error:
            on_failure(UnreadableInputError(f"{path}: {error.strerror}"))
    return found


def rotated_from(path: Path, on_failure: OnFailure) -> list[Found]:
    """The files outside `path` that rotation may have made of what was in it."""
    places: list[str] = []
    if path.name == _ZEEK_LIVE_FOLDER:
        places = _listed(path.parent, _DATED_FOLDER.match)
    elif not path.is_dir():
        stem, suffix = re.escape(path.stem), re.escape(path.suffix)
        rotated = re.compile(rf"{stem}{_STAMP}{suffix}{_STAMP}(?:\.old)?(?:{_COMPRESSED})?")
        folders = [str(path.parent)]
        if path.parent.name == _ZEEK_LIVE_FOLDER:
            folders += _listed(path.parent.parent, _DATED_FOLDER.match)
        places = [each for folder in folders for each in _listed(Path(folder), rotated.fullmatch)]
    return [
        found for place in places if Path(place) != path for found in files_in(place, on_failure)
    ]


def _listed(folder: Path, wanted: Callable[[str], object]) -> list[str]:
    try:
        return _entries(str(folder), wanted)
    except OSError:
        return []


def _entries(folder: str, wanted: Callable[[str], object]) -> list[str]:
    with os.scandir(folder) as entries:
        paths = {entry.name: entry.path for entry in entries if wanted(entry.name)}
    # While a log is being compressed, both forms of it are there.
    return [
        path
        for name, path in sorted(paths.items())
        if not _COMPRESSED_SUFFIX.search(name) or _COMPRESSED_SUFFIX.sub("", name) not in paths
    ]


def _may_be_log(name: str) -> bool:
    is_other = ".log" in name and _log_name(name) in _OTHER_LOGS
    return not (is_other or name.startswith(".") or name in _OTHER_FOLDERS)


def _log_name(name: str) -> str:
    found = _LOG_NAME.match(name)
    return found[0] if found else name


def is_named_as_flow_log(path: str) -> bool:
    """Such a file is never passed over as junk: if it cannot be read, flows are missing."""
    name = Path(path).name
    return _log_name(name) in _FLOW_LOGS and (".log" in name or ".json" in name)


def is_named_as_name_log(path: str) -> bool:
    return _log_name(Path(path).name) in _NAME_LOGS


def series_of(path: str) -> str:
    """What the names of a log's rotated files have in common."""
    return re.sub(r"[\W\d_]", "", _COMPRESSED_SUFFIX.sub("", Path(path).name))


def holds_verdicts(path: str, flows: Flows) -> bool:
    """An output left among the logs has the plain schema's columns, and would count twice."""
    # A JSON plan may have keys from other files too, so the file's own have the last word.
    return _OUTPUT_COLUMNS.issubset(flows.plan.header) and _OUTPUT_COLUMNS.issubset(
        read_header(path)
    )
