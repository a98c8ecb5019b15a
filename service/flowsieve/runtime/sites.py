"""Names of sites. A site is one address space, and the default one has no name."""

from flowsieve.errors import FlowsieveError
from flowsieve.flows.cells import show

LONGEST_SITE = 100


def is_site(name: str) -> bool:
    return len(name) <= LONGEST_SITE and name.isprintable()


def checked_site(name: str) -> str:
    if not is_site(name):
        raise FlowsieveError(
            f"site: expected at most {LONGEST_SITE} printable characters, got {show(name)}"
        )
    return name
