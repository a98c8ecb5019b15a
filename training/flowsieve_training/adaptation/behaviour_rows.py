"""Invented rows that keep a behaviour model's lesson to what the user showed it.

The model sees no addresses. Shown only that some beacon is benign, it would learn that all are.
"""

from collections.abc import Sequence

import numpy as np

from flowsieve.arrays import Matrix
from flowsieve.context.records import DAY, HOUR, Records
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.detector import select_inputs
from flowsieve.schema import Input
from flowsieve_training.behaviour.simulated import planted_examples, simulated_examples
from flowsieve_training.core.task import Part

_SIMULATED_SITES, _PLANTINGS, _MOST_PLANTED_AMONG = 10, 6, 300_000
_OLDEST, _YOUNGEST = 30, 0.5
_MOST_OTHER_HOSTS = 4
_RANGE_OF_CHANGE = 7

# These grow for as long as the context runs, and the next ones until they level off.
_AGES = ("calls", "steady_calls", "conversation_age", "service_age", "port_age", "site_age")
_DAILY = ("flows_a_day", "bytes_out_a_day", "bytes_back_a_day")
_NEW_IN_A_DAY = (
    *("new_ports_a_day", "answered_ports_a_day", "new_hosts_a_day", "answered_hosts_a_day"),
    *("failed_ports_a_day", "failed_hosts_a_day"),
)
_OF_THE_HOST = (
    *("source_flows_an_hour", "source_failed_share", "source_new_failures_a_day"),
    *("source_lost_services_an_hour", "source_age_at_first_contact", "home_hosts", "lateness"),
)
_OF_THE_PORT = (
    *("new_hosts_a_minute", "new_hosts_an_hour", "new_hosts_a_day", "answered_hosts_a_day"),
    *("port_flows_an_hour", "port_size_jitter", "port_age"),
)
_SIZES_OUT = ("bytes_out", "packet_size_out", "usual_packet_size_out", "bytes_out_a_day")
_SIZES_BACK = ("bytes_back", "packet_size_back", "usual_packet_size_back", "bytes_back_a_day")
_RATES = ("flows_a_day", "calls", "steady_calls", "bytes_out_a_day", "bytes_back_a_day")
_CLIENTS = ("service_clients", "service_answered_clients", "subnet_clients", "destination_clients")
_REPUTATION = ("destination_is_vendor", "name_is_popular", "destination_is_home")


def simulated_rows(bundle: Bundle, log: Records, home: Sequence[str], seed: int) -> Part:
    """Give other networks' traffic and attacks, and attacks by the log's own hosts."""
    parts = [simulated_examples([seed, 2, number]) for number in range(_SIMULATED_SITES)]
    log = log[np.isfinite(log["start"])][:_MOST_PLANTED_AMONG]
    for number in range(_PLANTINGS if len(log) else 0):
        if planted := planted_examples(log, home, [seed, 3, number]):
            parts.append(planted)
    features = select_inputs(bundle, np.concatenate([each.inputs for each in parts]))
    return Part(features, np.concatenate([each.labels for each in parts]))


class Variations:
    """Changes rows by the names of their inputs. A name that the bundle lacks is passed over."""

    def __init__(self, inputs: Sequence[Input], random: np.random.Generator) -> None:
        self._places = {each.name: place for place, each in enumerate(inputs)}
        self._random = random

    def on_another_day(self, rows: Matrix, donors: Matrix) -> Matrix:
        """The same behaviour when the context is older, or by another host."""
        rows, count = rows.copy(), len(rows)
        repeated = self._largest(rows, ("calls",)) >= 3
        others = self._random.choice(donors, count)
        moved = self._half(count)
        for names, chosen in ((_OF_THE_HOST, moved), (_OF_THE_PORT, moved & repeated)):
            cells = np.ix_(chosen, self._columns(names))
            rows[cells] = others[cells]
        older = np.where(self._half(count) & repeated, self._factors(count, _YOUNGEST, _OLDEST), 1)
        # Its own first contact counts for less and less among the day's new ports and hosts.
        days = self._largest(rows, ("conversation_age",)) / DAY
        faded, new = np.exp(-days) - np.exp(-days * older), self._columns(_NEW_IN_A_DAY)
        rows[:, new] -= faded[:, None] * (rows[:, new] > 0)
        rows[:, new] = rows[:, new].clip(0)
        self._multiply(rows, _AGES, older)
        self._multiply(rows, _DAILY, older**0.25)
        self._multiply(rows, ("source_age_at_first_contact",), older)
        self._make_older(rows, "site_age", self._half(count))
        for sizes in (_SIZES_OUT, _SIZES_BACK, ("duration",)):
            self._multiply(rows, sizes, self._factors(count, 0.95, 1.05))
        return rows

    def as_it_spreads(self, rows: Matrix) -> Matrix:
        """The same attack when other hosts have gone to its peer before."""
        rows, later = rows.copy(), self._half(len(rows))
        others = later * self._random.integers(1, _MOST_OTHER_HOSTS + 1, len(rows))
        rows[:, self._columns(_CLIENTS)] += others[:, None].astype(np.float32)
        self._make_older(rows, "service_age", later)
        return rows

    def of_other_software(self, rows: Matrix, least: float) -> Matrix:
        """The like with a lone, unknown peer, or with a pace or size `least` times off."""
        rows, count = rows.copy(), len(rows)
        is_known = (self._largest(rows, _CLIENTS[:1]) >= 3) | (self._largest(rows, _REPUTATION) > 0)
        lone = is_known & self._half(count)
        clients = np.ix_(lone, self._columns(_CLIENTS))
        rows[clients] = np.minimum(rows[clients], 1)
        rows[np.ix_(lone, self._columns(_REPUTATION))] = 0
        paced = self._half(count) & (self._largest(rows, ("calls",)) >= 3)
        pace = self._changes(paced, least)
        self._multiply(rows, ("call_interval",), pace)
        self._multiply(rows, _RATES, 1 / pace)
        resized = self._half(count) | ~(lone | paced)
        outward = self._half(count)
        self._multiply(
            rows, _SIZES_OUT, self._changes(resized & (outward | self._half(count)), least)
        )
        self._multiply(rows, _SIZES_BACK, self._changes(resized & ~outward, least))
        return rows

    def _make_older(self, rows: Matrix, name: str, chosen: np.ndarray) -> None:
        seconds = chosen * self._factors(len(rows), HOUR, _OLDEST * DAY)
        rows[:, self._columns((name,))] += seconds[:, None].astype(np.float32)

    def _changes(self, chosen: np.ndarray, least: float) -> np.ndarray:
        factors = self._factors(len(chosen), least, least * _RANGE_OF_CHANGE)
        return np.where(chosen, np.where(self._half(len(chosen)), factors, 1 / factors), 1)

    def _factors(self, count: int, low: float, high: float) -> np.ndarray:
        return np.exp(self._random.uniform(np.log(low), np.log(high), count))

    def _half(self, count: int) -> np.ndarray:
        return self._random.random(count) < 0.5

    def _columns(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self._places[name] for name in names if name in self._places], np.intp)

    def _largest(self, rows: Matrix, names: Sequence[str]) -> Matrix:
        largest: Matrix = rows[:, self._columns(names)].max(axis=1, initial=0)
        return largest

    def _multiply(self, rows: Matrix, names: Sequence[str], factors: np.ndarray) -> None:
        rows[:, self._columns(names)] *= factors[:, None].astype(np.float32)
