"""What a domain name says of who is behind it."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flowsieve.context.keys import text_key
from flowsieve.context.records import POPULAR_NAME, RARE_NAME, UNNAMED

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

POPULAR_DOMAINS_FILE = Path(__file__).parent / "known" / "domains.txt"
_LONGEST_NAME = 253
_PORT = re.compile(r":\d+$")
_LOCAL_SUFFIXES = (".arpa", ".local")


class Name(NamedTuple):
    shown: str
    """What stands for the server: a popular site's whole name, or a rare one's domain."""
    key: int
    domain: str
    domain_key: int
    query_key: int
    subdomain_length: int
    kind: int


_NO_NAME = Name("", 0, "", 0, 0, 0, UNNAMED)


@lru_cache(2**16)
def read_name(text: str | None) -> Name:
    """An address, a bare host name or a reverse look-up gives no name."""
    name = _PORT.sub("", (text or "").lower()).rstrip(".")[-_LONGEST_NAME:]
    if not name[-1:].isalpha() or ":" in name[-40:] or name.endswith(_LOCAL_SUFFIXES):
        return _NO_NAME
    domain = public_suffixes().privatesuffix(name)
    if not domain:
        return _NO_NAME
    popular = domain in _popular_domains()
    # Malware varies its subdomains, while a large site's subdomains are different services.
    shown = name if popular else domain
    return Name(
        shown,
        text_key(shown),
        domain,
        text_key(domain),
        text_key(name),
        max(len(name) - len(domain) - 1, 0),
        POPULAR_NAME if popular else RARE_NAME,
    )


@cache
def public_suffixes() -> PublicSuffixList:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@cache
def _popular_domains() -> frozenset[str]:
    return frozenset(POPULAR_DOMAINS_FILE.read_text().split())
