"""Read on other threads, while the caller works on what has been read."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from queue import Empty, Queue
from threading import Event, Thread
from time import monotonic

_QUIET_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0


def read_ahead[Item](sources: Sequence[Generator[Item]], stop: Event) -> Generator[Item | None]:
    """Give the items of all sources as they come, and None after each quiet second.

    Closing this sets `stop`, which must end any source that waits for input.
    """
    items: Queue[tuple[Item] | BaseException | None] = Queue(maxsize=1)
    abandoned = Event()

    def pump(source: Generator[Item]) -> None:
        try:
            with closing(source):
                for item in source:
                    items.put((item,))
                    if abandoned.is_set():
                        return
            items.put(None)
        except BaseException as error:
            items.put(error)

    threads = [Thread(target=pump, args=(source,), daemon=True) for source in sources]
    for thread in threads:
        thread.start()
    running = len(threads)
    try:
        while running:
            try:
                got = items.get(timeout=_QUIET_SECONDS)
            except Empty:
                yield None
                continue
            if isinstance(got, BaseException):
                raise got
            if got is None:
                running -= 1
            else:
                yield got[0]
    finally:
        abandoned.set()
        stop.set()
        # The sources get time to stop their flow meters and remove their temporary files.
        deadline = monotonic() + _PATIENCE_SECONDS
        while running and any(each.is_alive() for each in threads) and monotonic() < deadline:
            with suppress(Empty):
                items.get(timeout=0.02)
