"""What has been announced of an incident, and which notice is due next."""

from datetime import datetime
from typing import Literal, NamedTuple, get_args

import msgspec

from flowsieve.incidents.changes import Record
from flowsieve.times import iso_time

Status = Literal["open", "closed", "withdrawn"]
Triage = Literal["new", "acknowledged", "confirmed", "false-positive"]
Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

CLOSE_AFTER = 3600
_UPDATE_WHEN_DOUBLED, _UPDATE_OTHERWISE = 10, 15 * 60


def epoch_seconds(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


class Subscription(NamedTuple):
    """Which notices a sink gets."""

    sink: str
    """Stands for the sink's address and options, and holds no secret."""
    receiver: str
    """The same for sinks that differ only in their password, token or options."""
    lowest: int
    once: bool

    def wants(self, notice: Record) -> bool:
        # By the highest so far, so that a sink that heard of an incident also hears of its end.
        highest = notice.get("highest_severity", notice["severity"])
        if SEVERITIES.index(highest) < self.lowest:
            return False
        before = notice.get("previous_highest_severity", highest)
        is_first = notice["event"] == "opened" or SEVERITIES.index(before) < self.lowest
        return is_first or not self.once


class Announced(msgspec.Struct, frozen=True):
    status: Status
    flows: int
    severity: Severity
    highest_severity: Severity
    at: float


class StoredIncident(msgspec.Struct):
    record: Record
    """As the tracker gave it. The fields below take precedence."""
    status: Status
    active_at: float
    """When it last gained a flow, by this machine's clock."""
    announced: Announced | None = None
    host: str | None = None
    """The user's own host in it, if there is one. Otherwise its source or destination."""
    allowed_by: str | None = None
    triage: Triage = "new"
    note: str = ""

    @property
    def id(self) -> str:
        return str(self.record["id"])

    def shown(self) -> Record:
        return {
            "site": None,
            "attack_type": None,
            "name": None,
            **self.record,
            "status": self.status,
            "host": self.host,
            "triage": self.triage,
            "note": self.note,
            "allowed_by": self.allowed_by,
        }

    def update(self, record: Record, now: float) -> None:
        if record["status"] == "withdrawn":
            self.status = "withdrawn"
        elif record["flows"] > self.record["flows"] or self.status == "withdrawn":
            self.status, self.active_at, self.allowed_by = "open", now, None
        self.record = record

    def allow(self, entry: str) -> None:
        self.allowed_by = entry
        if self.status == "open":
            self.status = "closed"

    def due_at(self) -> float | None:
        """When a notice becomes due if nothing else happens."""
        if self.status != "open":
            return None
        quiet = self.active_at + CLOSE_AFTER
        told = self.announced
        if told is None or told.status != "open" or told.severity != self.record["severity"]:
            return 0.0
        if told.flows == self.record["flows"]:
            return quiet
        doubled = self.record["flows"] >= 2 * told.flows
        return min(quiet, told.at + (_UPDATE_WHEN_DOUBLED if doubled else _UPDATE_OTHERWISE))

    def due_notice(self, now: float, *, paced: bool = True) -> Record | None:
        """Close the incident if it is quiet. Give the notice that is due, and count it as made."""
        told = self.announced
        if told is None:
            return self.notice("opened", now) if self.status == "open" else None
        if self.status == "open" and now - self.active_at >= CLOSE_AFTER:
            self.status = "closed"
        if self.status != told.status:
            return self.notice("updated" if self.status == "open" else self.status, now)
        due_at = self.due_at()
        if due_at is None:
            return None
        # A clock that was set back must not hold updates up.
        waived = (not paced or now < told.at) and told.flows != self.record["flows"]
        return self.notice("updated", now) if waived or due_at <= now else None

    def notice(self, event: str, now: float) -> Record:
        told, severity = self.announced, self.record["severity"]
        highest = max(severity, told.highest_severity if told else severity, key=SEVERITIES.index)
        notice = {
            "event": event,
            "time": iso_time(now),
            **self.shown(),
            "highest_severity": highest,
        }
        if told and told.severity != severity:
            notice["previous_severity"] = told.severity
        if told and told.highest_severity != highest:
            notice["previous_highest_severity"] = told.highest_severity
        self.announced = Announced(self.status, self.record["flows"], severity, highest, now)
        return notice
