"""One `State` for several worker processes, through a socket in a private folder.

Each thread of a worker has its own connection, so a large batch does not queue before a small one.
"""

import threading
from multiprocessing.managers import BaseManager
from typing import cast

from flowsieve.runtime.state import State

_METHODS = ("observe", "count", "give_up", "commit", "peers", "trouble")


class _Manager(BaseManager):
    pass


def share_state(state: State) -> str:
    """Answer workers for as long as this process lives. Gives the address."""
    _Manager.register("state", lambda: state, exposed=_METHODS)
    server = _Manager().get_server()
    threading.Thread(target=server.serve_forever, name="sharing", daemon=True).start()
    return str(server.address)


def shared_state(address: str) -> State:
    """Only a child process is let in, since it inherits the key."""
    _Manager.register("state")
    manager = _Manager(address)
    manager.connect()
    return cast("State", manager.state())  # type: ignore[attr-defined]
