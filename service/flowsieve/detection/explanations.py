"""Why a flow was called an attack: the fields which, made ordinary, lower its score most.

Stage 1 is only ever run, never opened, so this works for any model.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from flowsieve.arrays import Floats, Indexes, Mask, Matrix
from flowsieve.detection.bundle import Bundle
from flowsieve.detection.wording import Wording, at_levels, wording
from flowsieve.flows.flows import Flows

MOST_REASONS = 5
# Past this many, a field is named only until the flow is benign by this many log-odds.
_ENOUGH_REASONS = 3
_CLEAR_MARGIN = 2
# These two bound the cost: stage 1 sees at most 2 * 64 + 5 * 10 + 2 variants of an attack.
_CANDIDATES = 64
_SHORTLIST = 10
_ATTACKS_PER_PASS = 64
_USUAL = (0.1, 0.9)
_COMMON_SHARE = 0.1
# Of two fields that matter alike, the one whose value looks odd tells a reader more.
_ODD_VALUE_WEIGHT = 2
_SMALLEST_SCORE = 1e-7  # float32 resolves no finer than this near 1

Value = float | str | None


class Reason(msgspec.Struct, gc=False):
    """One telling field, under the user's name for it and in the user's unit."""

    field: str
    value: Value
    """None for a blank."""
    typical: Value
    """The benign median. For a text or a protocol, the commonest benign value."""
    usual: list[Value]
    """The 10th and 90th benign percentiles, or the common benign values."""

    def __str__(self) -> str:
        joint = " or " if isinstance(self.typical, str) else " to "
        ordinarily = f"usually {joint.join(dict.fromkeys(map(_in_words, self.usual)))}"
        match self.value, self.usual:
            case float() | int() as value, [float() | int() as low, float() | int() as high]:
                if low <= value <= high:
                    ordinarily = f"typically {_in_words(self.typical)}"
        return f"{self.field} is {_in_words(self.value)} ({ordinarily})"


def explain_rows(bundle: Bundle, flows: Flows, rows: Sequence[int] | Indexes) -> list[list[Reason]]:
    """Give the reasons for each of these scorable rows, the most telling first."""
    rows = np.asarray(rows, np.intp)
    if not len(rows):
        return []
    explainer = _explainer(bundle)
    chosen = explainer.choose(bundle, flows.features[rows])
    reasons = np.full(chosen.shape, None, object)
    for column in np.unique(chosen[chosen >= 0]).tolist():
        places = np.nonzero(chosen == column)
        words = wording(flows.plan, column)
        values = words.values(flows, rows[places[0]])
        typical, usual = explainer.describe(flows, words)
        reasons[places] = np.fromiter(
            (Reason(words.name, _plain(value), typical, usual) for value in values), object
        )
    return [list(filter(None, row)) for row in reasons.tolist()]


class _Explainer:
    def __init__(self, bundle: Bundle) -> None:
        manifest = bundle.manifest
        inputs, portable = manifest.inputs, manifest.view == "portable"
        self._profile = manifest.profile.benign if manifest.profile else {}
        ranges = np.full((len(inputs), 3), np.nan, np.float32)
        self._choices: dict[int, list[int]] = {}
        for column, given in enumerate(inputs):
            if not (quantiles := self._profile.get(given.name)):
                continue
            if given.vocabulary is not None or (portable and given.name == "protocol"):
                self._choices[column] = _common_codes(quantiles)
                ranges[column] = self._choices[column][0]
            else:
                ranges[column] = at_levels(quantiles, (0.5, *_USUAL))
        self._typical, self._low, self._high = ranges.T
        self._most = min(MOST_REASONS, (len(inputs) + 1) // 2)
        # Three fields of a handful would clear any flow, and so say nothing about this one.
        self._enough = min(_ENOUGH_REASONS, len(inputs) // 4 or 1)
        self._threshold = _log_odds(np.array(manifest.thresholds.attack, np.float32))
        # There, a blank is a count that the exporter does not make: it has no field to name.
        self._names_blanks = not portable

    def describe(self, flows: Flows, words: Wording) -> tuple[Value, list[Value]]:
        """Give an input's typical and usual values as the user's exporter would write them."""
        if words.column in self._choices:
            common = words.codes(flows, self._choices[words.column])
            return common[0], common
        typical, *usual = map(_plain, words.quantiles(self._profile, (0.5, *_USUAL)))
        return typical, usual

    def choose(self, bundle: Bundle, features: Matrix) -> Indexes:
        """Give each flow's most telling inputs, padded with -1. A flood is worked out once."""
        whole_rows = np.ascontiguousarray(features).view(f"V{features[0].nbytes}").ravel()
        _, first, copies = np.unique(whole_rows, return_index=True, return_inverse=True)
        passes = np.split(features[first], range(_ATTACKS_PER_PASS, len(first), _ATTACKS_PER_PASS))
        return np.concatenate([self._choose(bundle, flows) for flows in passes])[copies]

    def _choose(self, bundle: Bundle, flows: Matrix) -> Indexes:
        every = np.arange(len(flows))
        blank = np.isnan(flows)
        differs = (
            (flows != self._typical) & ~np.isnan(self._typical) & (self._names_blanks | ~blank)
        )
        for column, common in self._choices.items():
            differs[:, column] &= ~np.isin(flows[:, column], common)
        odd = differs & (blank | (flows < self._low) | (flows > self._high))
        weight = np.where(odd, _ODD_VALUE_WEIGHT, differs)
        ordinary = np.where(differs, self._typical, flows)
        current, floor = np.split(_log_odds(bundle.stage_1(np.vstack([flows, ordinary]))[:, 0]), 2)

        # A sure attack stays sure without any one field, so each is also tried on its own.
        columns = _best(weight, _CANDIDATES)
        open_ = np.take_along_axis(differs, columns, 1)
        without = _try(bundle, flows, ordinary, columns, open_)
        alone = _try(bundle, ordinary, flows, columns, open_)
        promise = ((current - floor)[:, None] + alone - without) * weight[every[:, None], columns]
        columns = np.take_along_axis(columns, _best(promise, _SHORTLIST), 1)

        open_ = np.take_along_axis(differs, columns, 1)
        weight = np.take_along_axis(weight, columns, 1)
        flows = flows.copy()
        chosen = np.full((len(flows), self._most), -1)
        for step in range(self._most):
            if step >= self._enough:
                open_[current < self._threshold - _CLEAR_MARGIN] = False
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
    return f"{value:.6g}" if isinstance(value, float) else str(value)
