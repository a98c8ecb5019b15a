"""Why a flow was called an attack: the unusual fields which, made typical, lower its score most.

Stage 1 is only ever run, never opened, so this works for any model.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from flowsieve.arrays import Floats, Indexes, Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.phrases import PHRASES, Phrase
from flowsieve.detection.wording import Wording, at_levels, wording
from flowsieve.flows.feed import Origin
from flowsieve.flows.flows import Flows

MOST_REASONS = 5
# Past this many, a field is named only until the flow is benign by this many log-odds.
_ENOUGH_REASONS = 3
_CLEAR_MARGIN = 2
# These bound the cost: stage 1 sees at most 2 * (1 + 64) + 9 + 8 + 7 + 6 variants of an attack.
_CANDIDATES = 64
_SHORTLIST = 10
_ATTACKS_PER_PASS = 512
# A reason quotes the first of these ranges of benign quantiles that its value is clear of, by
# this share of the nearer end. Each holds at least half of the benign flows.
_USUAL = {
    (0.1, 0.9): 1e-3,
    (0.25, 0.75): 0.05,
    (0.1, 0.6): 0.25,
    (0.4, 0.9): 0.25,
    (0.01, 0.51): 0.25,
    (0.49, 0.99): 0.25,
}
_COMMON_SHARE = 0.1
# Of two fields that matter alike, the one whose value is rare tells a reader more.
_RARE_VALUE_WEIGHT = 2
_NOISE = 0.1  # in log-odds
_SMALLEST_SCORE = 1e-7  # float32 resolves no finer than this near 1

Value = float | str | None


class Reason(msgspec.Struct, omit_defaults=True, gc=False):
    """One telling field, under the user's name for it and in the user's unit."""

    field: str
    value: Value
    """None for a blank. It is never among the usual values."""
    typical: Value
    """The benign median. For a text or a protocol, the commonest benign value."""
    usual: list[Value]
    """A range that holds at least half of the benign flows, or the common benign values."""
    text: str | None = None
    """The reason in words, where `field` is no field of the record."""

    def __str__(self) -> str:
        if self.text:
            return self.text
        joint = " or " if isinstance(self.typical, str) else " to "
        usual = joint.join(dict.fromkeys(map(_in_words, self.usual)))
        return f"{self.field} is {_in_words(self.value)} (usually {usual})"


def explain_rows(
    bundle: Bundle, flows: Flows, rows: Sequence[int] | Indexes, features: Matrix
) -> list[list[Reason]]:
    """Give the reasons for each of these scorable rows, the most telling first.

    `features` has the bundle's inputs for all of `flows`.
    """
    rows = np.asarray(rows, np.intp)
    if not len(rows):
        return []
    explainer = _explainer(bundle)
    chosen = explainer.choose(bundle, features[rows])
    reasons = np.full(chosen.shape, None, object)
    for column in np.unique(chosen[chosen >= 0]).tolist():
        places = np.nonzero(chosen == column)
        words, cited = wording(flows.plan, bundle.manifest.inputs[column]), rows[places[0]]
        values = words.values(flows, cited, features[cited, column])
        reasons[places] = np.fromiter(explainer.describe(column, words, values), object)
    return [list(filter(None, row)) for row in reasons.tolist()]


def _widened(ends: Floats) -> Floats:
    """Move the ends of each range, which lie along the last two axes, out by its margin."""
    margins = np.array(list(_USUAL.values()))[:, None] * (-1, 1)
    widened: Floats = ends + np.abs(ends) * margins
    return widened


class _Quotes(NamedTuple):
    """An input's benign values in one exporter's unit."""

    typical: Value
    ranges: list[tuple[float, float, list[Any]]]
    """The widened ends of each range, and the range as it is quoted."""
    phrase: Phrase | None

    def reason(self, field: str, value: Any) -> Reason | None:
        # Chosen again in the exporter's unit, into which some ranges convert only roughly.
        for low, high, usual in self.ranges:
            if not low <= value <= high:
                text = self.phrase.text(value, *usual) if self.phrase else None
                return Reason(field, _plain(value), self.typical, usual, text)
        return None


class _Explainer:
    def __init__(self, bundle: Bundle) -> None:
        manifest = bundle.manifest
        inputs, portable = manifest.inputs, manifest.view == "portable"
        self._profile = manifest.profile.benign if manifest.profile else {}
        self._levels = (0.5, *(level for ends in _USUAL for level in ends))
        marks = np.full((len(self._levels), len(inputs)), np.nan, np.float32)
        self._choices: dict[int, list[int]] = {}
        for column, given in enumerate(inputs):
            if not (quantiles := self._profile.get(given.name)):
                continue
            if given.vocabulary is not None or (portable and given.name == "protocol"):
                self._choices[column] = _common_codes(quantiles)
                marks[:, column] = self._choices[column][0]
            else:
                marks[:, column] = at_levels(quantiles, self._levels)
        self._typical = marks[0]
        ends = _widened(marks[1:].T.reshape(len(inputs), -1, 2).astype(np.float64))
        self._rare_below, self._rare_above = ends[:, 0].T
        self._unusual_below, self._unusual_above = ends[..., 0].max(1), ends[..., 1].min(1)
        self._phrases = PHRASES if manifest.reads_context else {}
        self._zero_is_unknown = np.zeros(len(inputs), np.bool_)
        if self._phrases:
            self._keep_to_phrases([PHRASES.get(given.name, Phrase(None)) for given in inputs])
        self._quotes: dict[tuple[int, Origin | None], _Quotes] = {}
        self._most = min(MOST_REASONS, (len(inputs) + 1) // 2)
        # Three fields of a handful would clear any flow, and so say nothing about this one.
        self._enough = min(_ENOUGH_REASONS, len(inputs) // 4 or 1)
        self._threshold = _log_odds(np.array(manifest.thresholds.attack, np.float32))
        # There, a blank is a count that the exporter does not make: it has no field to name.
        self._names_blanks = not portable

    def _keep_to_phrases(self, phrases: list[Phrase]) -> None:
        self._unusual_above[[not each.above for each in phrases]] = np.inf
        self._unusual_below[[not each.below for each in phrases]] = -np.inf
        self._zero_is_unknown[:] = [each.zero_is_unknown for each in phrases]

    def describe(self, column: int, words: Wording, values: list[Value]) -> list[Reason | None]:
        """Set values against the benign ones, as the user's exporter would write those."""
        if column in self._choices:
            common = words.codes(self._choices[column])
            return [Reason(words.name, _plain(value), common[0], common) for value in values]
        if not (quotes := self._quotes.get((column, words.origin))):
            marks = words.quantiles(self._profile, self._levels)
            ends = np.reshape(marks[1:], (-1, 2))
            ranges = zip(_widened(ends).tolist(), ends.tolist(), strict=True)
            quotes = self._quotes[column, words.origin] = _Quotes(
                _plain(marks[0]),
                [(low, high, list(map(_plain, usual))) for (low, high), usual in ranges],
                None if words.is_in_record else self._phrases.get(words.input.name),
            )
        return [quotes.reason(words.name, value) for value in values]

    def choose(self, bundle: Bundle, features: Matrix) -> Indexes:
        """Give each flow's most telling inputs, padded with -1. A flood is worked out once."""
        whole_rows = np.ascontiguousarray(features).view(f"V{features[0].nbytes}").ravel()
        _, first, copies = np.unique(whole_rows, return_index=True, return_inverse=True)
        passes = np.split(features[first], range(_ATTACKS_PER_PASS, len(first), _ATTACKS_PER_PASS))
        return np.concatenate([self._choose(bundle, flows) for flows in passes])[copies]

    def _weights(self, flows: Matrix) -> Indexes:
        """Zero for a value that is usual, and so can be no reason."""
        unusual = (flows < self._unusual_below) | (flows > self._unusual_above)
        unusual &= ~(self._zero_is_unknown & (flows == 0))
        if self._names_blanks:
            unusual |= np.isnan(flows) & ~np.isnan(self._typical)
        for column, common in self._choices.items():
            unusual[:, column] &= ~np.isin(flows[:, column], common)
        common_value = (flows >= self._rare_below) & (flows <= self._rare_above)
        return np.where(unusual, np.where(common_value, 1, _RARE_VALUE_WEIGHT), 0)

    def _choose(self, bundle: Bundle, flows: Matrix) -> Indexes:
        every = np.arange(len(flows))
        weight = self._weights(flows)
        ordinary = np.where(weight > 0, self._typical, flows)
        current = _log_odds(bundle.stage_1(flows)[:, 0])
        columns = _best(weight, _CANDIDATES)
        weight = np.take_along_axis(weight, columns, 1)
        after = _try(bundle, flows, ordinary, columns, weight > 0)
        promise = current[:, None] - after

        # A sure attack stays sure without any one field, so there each is also tried on its own.
        if (sure := ~(promise >= _NOISE).any(axis=1)).any():
            alone = _try(bundle, ordinary[sure], flows[sure], columns[sure], weight[sure] > 0)
            promise[sure] = alone - _log_odds(bundle.stage_1(ordinary[sure]))
        shortlist = _best(promise * weight, _SHORTLIST)
        kept = every[:, None], shortlist
        columns, weight, after = columns[kept], weight[kept], after[kept]

        open_ = weight > 0
        flows = flows.copy()
        chosen = np.full((len(flows), self._most), -1)
        for step in range(self._most):
            if step >= self._enough:
                open_[current < self._threshold - _CLEAR_MARGIN] = False
            if not open_.any():
                break
            if step:
                after = _try(bundle, flows, ordinary, columns, open_)
            # Rounded, so that noise in a saturated score does not overrule the shortlist's order.
            gain = np.round(current[:, None] - after, 1) * weight
            best = _best(gain, 1)[:, 0]
            still_attack = current >= self._threshold
            taken = open_[every, best] & (still_attack | (gain[every, best] > 0))
            rows, column = every[taken], columns[every, best][taken]
            chosen[rows, step] = column
            flows[rows, column] = ordinary[rows, column]
            current[rows] = after[every, best][taken]
            open_[every, best] = False
            open_[~taken] = False
        return chosen


_EXPLAINERS: WeakKeyDictionary[Bundle, _Explainer] = WeakKeyDictionary()


def _explainer(bundle: Bundle) -> _Explainer:
    return _EXPLAINERS.get(bundle) or _EXPLAINERS.setdefault(bundle, _Explainer(bundle))


def _try(bundle: Bundle, base: Matrix, donor: Matrix, columns: Indexes, wanted: Mask) -> Floats:
    """Score each row of `base` with each wanted column taken from `donor`. The rest are NaN."""
    rows, _ = np.nonzero(wanted)
    result = np.full(columns.shape, np.nan)
    if len(rows):
        variants = base[rows]
        variants[np.arange(len(rows)), columns[wanted]] = donor[rows, columns[wanted]]
        result[wanted] = _log_odds(bundle.stage_1(variants)[:, 0])
    return result


def _best(worth: Floats | Indexes, count: int) -> Indexes:
    """Rank each row's columns: ties keep their order, and NaN comes last."""
    return np.argsort(-worth, axis=1, kind="stable")[:, :count]


def _log_odds(score: Matrix) -> Floats:
    share = np.clip(score.astype(np.float64), _SMALLEST_SCORE, 1 - _SMALLEST_SCORE)
    odds: Floats = np.log(share / (1 - share))
    return odds


def _common_codes(quantiles: Sequence[float]) -> list[int]:
    codes, counts = np.unique(np.array(quantiles, np.intp), return_counts=True)
    enough = max(1, int((counts >= _COMMON_SHARE * len(quantiles)).sum()))
    common: list[int] = codes[np.argsort(-counts, kind="stable")[:enough]].tolist()
    return common


def _plain(value: Value) -> Value:
    """Write a whole number without a point, and what JSON cannot hold as a blank."""
    if not isinstance(value, float):
        return value
    if not np.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _in_words(value: Value) -> str:
    if value is None or value == "":
        return "blank"
    if not isinstance(value, float):
        return str(value)
    # Four digits are enough to tell a value from the range that it is clear of.
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
