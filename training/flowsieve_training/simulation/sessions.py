"""The packets and bytes of connections, worked out from their payloads."""

from typing import Any, NamedTuple

import numpy as np

from flowsieve.context.records import ICMP, TCP, UDP

Values = Any
"""A number, or an array with one for each connection."""

ANSWERED, REFUSED, SILENT = range(3)
_SEGMENT_BYTES = 1400


class Shape(NamedTuple):
    protocol: Values
    duration: Values
    packets_out: Values
    packets_back: Values
    bytes_out: Values
    bytes_back: Values
    outcome: Values = ANSWERED
    quiet_seconds: Values = 0
    """In a long connection, the silence between its keep-alives. -1 marks a later piece of one."""


class Chance:
    """Random draws in the forms that traffic needs."""

    def __init__(self, seed: int | list[int]) -> None:
        self.numbers = np.random.default_rng(seed)

    def happens(self, probability: float, count: int | None = None) -> Values:
        return self.numbers.random(count) < probability

    def between(self, low: Values, high: Values, count: int | None = None) -> Values:
        return self.numbers.uniform(low, high, count)

    def scale(self, low: float, high: float, count: int | None = None) -> Values:
        """Every order of magnitude is as likely."""
        return np.exp(self.between(np.log(low), np.log(high), count))

    def count(self, low: float, high: float) -> int:
        return int(self.scale(low, high + 1))

    def around(self, value: Values, spread: float, count: int) -> Values:
        return value * np.exp(self.numbers.normal(0, spread, count))

    def one_of(self, *options: Any) -> Any:
        return options[self.numbers.integers(len(options))]

    def weighted(self, weights: dict[Any, float]) -> Any:
        shares = np.array(list(weights.values()))
        return list(weights)[self.numbers.choice(len(shares), p=shares / shares.sum())]

    def some(self, values: Values, count: int) -> Values:
        """Without repeats, and all of them if there are too few."""
        return self.numbers.choice(values, min(count, len(values)), replace=False)

    def each_of(self, values: Values, count: int) -> Values:
        return values[self.numbers.integers(len(values), size=count)]

    def odd_port(self) -> int:
        return int(self.scale(200, 12_000) if self.happens(0.75) else self.between(12_000, 65_000))


def tcp(
    chance: Chance, sent: Values, received: Values, duration: Values, rounds: Values = 1
) -> Shape:
    """`rounds` are the exchanges of the application. Acknowledgements vary a little."""
    header, count = chance.one_of(40, 40, 52), np.broadcast(sent, received, duration, rounds).size
    out, back = (np.maximum(np.ceil(size / _SEGMENT_BYTES), rounds) for size in (sent, received))
    acknowledged, wobble = chance.between(0.2, 0.7), chance.one_of(0, 0.05, 0.3)
    packets_out = out + np.floor(back * acknowledged) + chance.one_of(3, 4, 4)
    packets_back = back + np.floor(out * acknowledged) + chance.one_of(2, 3, 3, 4)
    packets_out, packets_back = (
        each + chance.happens(wobble, count) for each in (packets_out, packets_back)
    )
    if chance.happens(0.15):  # Small segments, or offloading that merges them.
        factor = chance.scale(0.6, 3)
        packets_out, packets_back = np.ceil(packets_out * factor), np.ceil(packets_back * factor)
    bytes_out, bytes_back = packets_out * header + sent + 10, packets_back * header + received + 10
    return Shape(TCP, duration, packets_out, packets_back, bytes_out, bytes_back)


def datagrams(
    out: Values,
    size_out: Values,
    back: Values,
    size_back: Values,
    duration: Values,
    protocol: int = UDP,
) -> Shape:
    """Sizes are of whole packets."""
    outcome = np.where(np.asarray(back) > 0, ANSWERED, SILENT)
    out, back = np.ceil(out), np.ceil(back)
    return Shape(protocol, duration, out, back, out * size_out, back * size_back, outcome)


def pings(chance: Chance, answered: Values) -> Shape:
    count, size = chance.one_of(1, 1, 2, 4), chance.one_of(28, 60, 84)
    return datagrams(count, size, count * answered, size, count - 1 + 0.002 * answered, ICMP)


def attempts(chance: Chance, outcome: Values, *, by_scanner: bool = False) -> Shape:
    """TCP connections that carry nothing. A scanner may send bare, small SYNs."""
    bare = by_scanner and chance.happens(0.65)
    size = chance.one_of(40, 44, 44) if bare else chance.one_of(48, 52, 60, 60, 64)
    tries = chance.one_of(1, 1, 2) if by_scanner else chance.one_of(1, 2, 3, 3, 5, 7)
    again = chance.one_of(1, 1, min(tries, 3))  # Windows tries a refused port again.
    shake = 2 if bare else chance.one_of(3, 4)
    out = np.choose(outcome, [shake, again, tries])
    back = np.choose(outcome, [1 if bare else shake - 1, again, 0])
    seconds = np.choose(
        outcome, [chance.scale(0.001, 0.1), 0.5 * again - 0.499, 2.0 ** (tries - 1) - 1]
    )
    bytes_out = np.where(outcome == ANSWERED, size + 40 * (out - 1), size * out)
    bytes_back = back * chance.one_of(40, 40, 46) + (outcome == ANSWERED) * (size - 40)
    return Shape(TCP, seconds, out, back, bytes_out, bytes_back, outcome)


def kept_alive(
    chance: Chance, duration: Values, every: float, sent: float, received: float
) -> Shape:
    """A long connection that exchanges a message of these sizes now and then."""
    rounds = np.ceil(duration / every) + 3
    shape = tcp(
        chance, rounds * sent + 600, rounds * received + chance.scale(100, 6000), duration, rounds
    )
    return shape._replace(quiet_seconds=every)


def either(condition: Values, one: Shape, other: Shape) -> Shape:
    return Shape._make(np.where(condition, *both) for both in zip(one, other, strict=True))
