"""Count lost datagrams by the gaps in an exporter's sequence numbers."""

import math

_WRAP = 1 << 32
# In datagrams. A greater step either way is a restart.
_MOST_LATE, _MOST_LOST = 64, 1 << 20


class Sequence:
    """NetFlow 9 numbers datagrams. The others number records, so their count is an estimate."""

    def __init__(self) -> None:
        self._last: tuple[int, int, int] | None = None
        self._usual_size = 1
        self._includes_own = False
        self._lost = 0

    def see(self, number: int, size: int | None, options: int = 0) -> None:
        """`size` is how far the datagram moves the number on, or None if that is not known.

        Exporters differ in whether their option records move it too.
        """
        last, self._last = self._last, None if size is None else (number, size, options)
        if last is None or size is None:
            return
        last_number, last_size, last_options = last
        if size == last_size == number - last_number <= self._usual_size:
            return
        usual = self._usual_size = max(self._usual_size, size, last_size)
        step = (number - last_number + _WRAP // 2) % _WRAP - _WRAP // 2
        follows = last_size <= step <= last_size + last_options
        # softflowd's number includes the datagram's own records, against the standard.
        includes_own = size <= step <= size + options
        if follows or includes_own:
            self._includes_own = includes_own if follows != includes_own else self._includes_own
        elif 0 < step < _MOST_LOST * usual:
            gap = step - (size if self._includes_own else last_size + last_options)
            self._lost += max(math.ceil(gap / usual), 0)
        elif -_MOST_LATE * usual <= step < 0:
            self._last, self._lost = last, max(self._lost - 1, 0)

    def take_lost(self) -> int:
        """Since the last call. Until then, a datagram that comes late is not lost."""
        lost, self._lost = self._lost, 0
        return lost
