"""What the tracker hands to the store."""

from dataclasses import dataclass, field
from typing import Any

Record = dict[str, Any]


@dataclass
class Changes:
    """Everything that changed since the tracker was last asked."""

    incidents: list[Record] = field(default_factory=list)
    leads: list[Record] = field(default_factory=list)
    dropped_leads: list[str] = field(default_factory=list)
    states: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    """What `Tracker.restore` takes, by site and key. None deletes."""

    def __bool__(self) -> bool:
        return bool(self.incidents or self.leads or self.dropped_leads or self.states)
