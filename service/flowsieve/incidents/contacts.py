"""Which services have answered which clients, and when: the other side of "unanswered".

A contact is one integer: 28 bits for the client and port, 20 for the server, 16 for the time.
"""

import numpy as np
from numpy.typing import NDArray

from flowsieve.arrays import Floats, Mask
from flowsieve.incidents.keys import Keys, RecentKeys, distinct, mix
from flowsieve.incidents.traits import TCP, UDP

_SLOT_SECONDS = 600
_SLOT = np.uint64(2**16 - 1)
_SERVER = np.uint64((2**20 - 1) << 16)
_CLIENT = ~(_SERVER | _SLOT)
_CAPACITY = 2**20


def service_of(protocol: NDArray[np.uint8], port: NDArray[np.int32]) -> NDArray[np.int32]:
    """One number for a protocol and port. What exporters put in ICMP's ports is left out."""
    has_ports = (protocol == TCP) | (protocol == UDP)
    service: NDArray[np.int32] = (port + 1) * has_ports * 256 + protocol
    return service


def contact_codes(client: Keys, server: Keys, service: NDArray[np.int32], start: Floats) -> Keys:
    codes: Keys = (mix(client, service) & _CLIENT) | (mix(server) >> np.uint64(28) & _SERVER)
    return codes | _slot(start)


def _slot(time: Floats) -> Keys:
    return (time / _SLOT_SECONDS).astype(np.int64).view(np.uint64) & _SLOT


class Contacts(RecentKeys):
    def __init__(self) -> None:
        super().__init__(_CAPACITY)

    def ever_answered(self, codes: Keys) -> Mask:
        return self.any_between(codes & ~_SLOT, codes | _SLOT)

    def history(self, code: np.uint64) -> tuple[int, bool]:
        """In how many ten-minute periods did this server answer, and did others on its port?"""
        contacts = self.between(code & _CLIENT, code | ~_CLIENT)
        own = contacts & _SERVER == code & _SERVER
        return len(distinct(contacts[own])), not own.all()

    def servers_answering(self, codes: Keys) -> int:
        """Given attempts by one client on one port, count who answered it at those times."""
        contacts = self.between(codes[0] & _CLIENT, codes[0] | ~_CLIENT)
        meanwhile = np.isin(contacts & _SLOT, codes & _SLOT)
        return len(distinct(contacts[meanwhile] & _SERVER))
