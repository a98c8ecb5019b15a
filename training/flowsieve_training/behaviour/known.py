"""Rebuilds the service's tables of well-known networks and domains from MISP's warning lists.

python -m flowsieve_training.behaviour.known
"""

from importlib.resources import files
from ipaddress import ip_network

import msgspec

from flowsieve.context.domains import POPULAR_DOMAINS_FILE, public_suffixes
from flowsieve.context.networks import CLOUD, KNOWN_NETWORKS_FILE, VENDOR, Network, Ranges

# Anyone can rent an address in a cloud or behind these content networks. Vendors' are their own.
_NETWORK_LISTS = {
    CLOUD: ("amazon-aws", "microsoft-azure", "google-gcp", "cloudflare", "fastly", "stackpath"),
    VENDOR: ("akamai", "apple", "microsoft-office365-ip", "wikimedia", "zscaler", "googlebot"),
}
# The lists lack Google's and Meta's own services, and the large public resolvers.
_MORE_VENDORS = (
    *("64.233.160.0/19", "66.102.0.0/20", "74.125.0.0/16", "108.177.0.0/17", "142.250.0.0/15"),
    *("172.217.0.0/16", "172.253.0.0/16", "173.194.0.0/16", "209.85.128.0/17", "216.58.192.0/19"),
    *("216.239.32.0/19", "2001:4860::/32", "2607:f8b0::/32", "2a00:1450::/32", "2404:6800::/32"),
    *("31.13.64.0/18", "157.240.0.0/16", "2a03:2880::/32"),
    *("8.8.8.0/24", "8.8.4.0/24", "1.1.1.0/24", "1.0.0.0/24", "9.9.9.0/24", "149.112.112.0/24"),
    *("208.67.220.0/22", "2606:4700:4700::/48"),
)
_POPULAR_LISTS = (
    "tranco10k",
    "cisco_top20k",
    "microsoft",
    "microsoft-office365",
    "captive-portals",
)


def rebuild() -> None:
    root = files("pymispwarninglists") / "data" / "misp-warninglists" / "lists"

    def entries(*names: str) -> list[str]:
        lists = (msgspec.json.decode((root / name / "list.json").read_bytes()) for name in names)
        return [entry.lower() for each in lists for entry in each["list"]]

    networks: dict[int, list[Network]] = {
        kind: [each for text in entries(*names) if (each := ip_network(text, False)).is_global]
        for kind, names in _NETWORK_LISTS.items()
    }
    networks[VENDOR] += map(ip_network, _MORE_VENDORS)
    lines, previous = [], None
    for high, low, kind in zip(*(part.tolist() for part in Ranges.of(networks)), strict=True):
        if kind != previous:
            lines.append(f"{high << 64 | low:x} {kind}\n")
        previous = kind
    KNOWN_NETWORKS_FILE.write_text("".join(lines))
    popular = {
        public_suffixes().privatesuffix(each.strip(".")) for each in entries(*_POPULAR_LISTS)
    }
    # Anyone can have a name under these. The first list marks such domains with a leading dot.
    shared = [each for each in entries("lots-project") if each.startswith(".")]
    shared += entries("dynamic-dns")
    domains = sorted(filter(None, popular - {each.strip(".") for each in shared}))
    POPULAR_DOMAINS_FILE.write_text("".join(f"{domain}\n" for domain in domains))


if __name__ == "__main__":
    rebuild()
