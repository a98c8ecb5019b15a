"""What the sources that read files give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from flowsieve.errors import FlowsieveError
from flowsieve.flows.flows import Flows

OnFailure = Callable[[FlowsieveError], None]


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive records of one file."""

    flows: Flows | None
    """None if only the positions have changed."""
    file: str = ""
    first_record: int = 1
    positions: Mapping[str, str | None] = field(default_factory=dict)
    """Read positions to save together with these records' results. None deletes one."""
    from_capture: bool = False
    names_only: bool = False
    """The file was found in a folder, and is read for its names: Zeek's dns.log, for example."""
