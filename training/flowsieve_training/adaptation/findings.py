"""What adapting gained and cost, in figures and in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from flowsieve.arrays import Mask
from flowsieve.context.addresses import Addresses
from flowsieve.context.records import Records
from flowsieve.detection.manifest import AttackClass, Manifest
from flowsieve_training.adaptation.incident_changes import Outcome, advice, outcomes
from flowsieve_training.adaptation.labels import NO_LABEL
from flowsieve_training.adaptation.membership import NO_INCIDENT, incident_of
from flowsieve_training.adaptation.recall import KnownAttacks
from flowsieve_training.adaptation.sorting import Sorted, duration
from flowsieve_training.adaptation.threshold import flows_needed
from flowsieve_training.adaptation.user_flows import UserFlows
from flowsieve_training.datasets.traffic import Traffic
from flowsieve_training.evaluation.tables import Figures, as_markdown, percent

MOST_RECALL_COST = 0.02

_DAY = 86_400
_SOURCES_SHOWN = 5
_NOTABLE_CLASS_COST = 0.1
_MOST_NEW_FALSE_POSITIVES = 0.1


class Judged(NamedTuple):
    """Which flows the old bundle calls attacks, and which the new."""

    before: Mask
    after: Mask


class Change(BaseModel):
    flows: int
    before: float
    after: float

    @classmethod
    def of(cls, judged: Judged, rows: Mask | slice = slice(None)) -> Change | None:
        """Give the share of these rows that are called attacks."""
        before, after = judged.before[rows], judged.after[rows]
        if not len(before):
            return None
        return cls(flows=len(before), before=before.mean(), after=after.mean())


class Measured(BaseModel):
    """The figures that the new manifest keeps. None of them names a host."""

    fine_tuned: bool
    max_fpr: float | None
    threshold_before: float
    threshold_after: float
    log_flows: int
    log_seconds: float | None
    incidents_before: int
    incidents_after: int
    in_incidents: int
    plain_attacks: int
    log_false_positives: Change | None
    set_aside_flagged: Change | None
    labelled_false_positives: Change | None
    labelled_recall: Change | None
    recall_cost: float | None


@dataclass(frozen=True)
class Findings:
    figures: Measured
    top_sources: dict[str, int]
    incidents: list[Outcome]
    notes: list[str]
    objections: list[str]
    """Reasons not to write the bundle unless told to."""

    def tables(self) -> list[Figures]:
        figures = self.figures
        if not (aside := figures.in_incidents + figures.plain_attacks):
            return [self.changes()]
        counts = {
            "Part of an incident": figures.in_incidents,
            "Suspect, outside incidents": figures.plain_attacks,
            "In all": aside,
            **{f"From {source}": count for source, count in self.top_sources.items()},
        }
        rows = [(name, f"{n:,}", percent(n / figures.log_flows)) for name, n in counts.items()]
        title = f"Set aside, of the log's {figures.log_flows:,} flows"
        return [Figures(title, ("", "Flows", "Share"), rows), self.changes()]

    def changes(self) -> Figures:
        figures = self.figures
        days = (figures.log_seconds or _DAY) / _DAY
        rows = [
            ("Incidents", f"{figures.incidents_before:,}", f"{figures.incidents_after:,}"),
            ("Threshold", f"{figures.threshold_before:.6g}", f"{figures.threshold_after:.6g}"),
        ]

        def add(name: str, change: Change | None, *, daily: bool = False) -> None:
            if change:
                shares = (change.before, change.after)
                a_day = (f"{share * change.flows / days:,.0f}" for share in shares)
                before, after = a_day if daily else map(percent, shares)
                rows.append((name.format(change.flows), before, after))

        add("False alarms a day", figures.log_false_positives, daily=True)
        add("False-positive rate, {:,} logged flows", figures.log_false_positives)
        add("Alarms a day on the flows set aside", figures.set_aside_flagged, daily=True)
        add("False-positive rate, {:,} labelled flows", figures.labelled_false_positives)
        add("Recall, {:,} labelled attacks", figures.labelled_recall)
        if figures.recall_cost is not None:
            rows.append(("Estimated recall lost on known attacks", "", points(figures.recall_cost)))
        return Figures("What adapting changes", ("", "Before", "After"), rows)


def points(share: float) -> str:
    return f"{100 * share:.1f} points"


def gather(
    old: Manifest,
    *,
    tuned: bool,
    threshold: float,
    rate: float | None,
    given: UserFlows,
    flows: Sorted,
    again: Traffic,
    on_aside: Judged,
    on_log: Judged,
    on_labelled: Judged,
    known: KnownAttacks,
    on_home_benign: Change | None,
) -> Findings:
    """`again` is the user's traffic as the new bundle judges it."""
    benign, log, aside = flows.labelled.labels == 0, flows.log, flows.aside
    in_incidents = int((aside & flows.in_incident).sum())
    figures = Measured(
        fine_tuned=tuned,
        max_fpr=rate,
        threshold_before=old.thresholds.attack,
        threshold_after=min(threshold, 1),
        log_flows=len(aside),
        log_seconds=duration(log.flows["start"]),
        incidents_before=len(given.traffic.incidents),
        incidents_after=len(again.incidents),
        in_incidents=in_incidents,
        plain_attacks=int(aside.sum()) - in_incidents,
        log_false_positives=Change.of(on_log),
        set_aside_flagged=Change.of(on_aside),
        labelled_false_positives=Change.of(on_labelled, benign),
        labelled_recall=Change.of(on_labelled, ~benign),
        recall_cost=known.cost(threshold),
    )
    notes = _notes(figures, flows.classes[len(old.classes) :], known.class_costs(threshold))
    now = given.traffic.spread(again.by_file(incident_of(again, again.incidents)), NO_INCIDENT)
    incidents = outcomes(given.traffic, flows, again.incidents, now)
    taught = ~np.isin(given.labels, (0, NO_LABEL)) & given.traffic.judged["has_context"]
    if taught.any() and (now[taught] == NO_INCIDENT).all():
        notes.append(
            "The labelled attacks raise no incident with the new bundle. They may be too few, "
            "or too like flows that were taken as benign."
        )
    return Findings(
        figures,
        _top_sources(log.flows[aside]),
        incidents,
        [*given.notes, *notes, *advice(incidents)],
        _objections(figures, on_home_benign, reachable=threshold <= 1),
    )


def _top_sources(flows: Records) -> dict[str, int]:
    flows = flows[flows["source"] != 0]
    _, first, counts = np.unique(flows["source"], return_index=True, return_counts=True)
    busiest = np.argsort(-counts, kind="stable")[:_SOURCES_SHOWN]
    hosts = flows[first[busiest]]
    texts = Addresses(hosts["source"], hosts["source_high"]).texts()
    return dict(zip(map(str, texts), counts[busiest].tolist(), strict=True))


def _notes(
    figures: Measured, new_classes: Sequence[AttackClass], costs: dict[str, float]
) -> list[str]:
    notes = []
    if not figures.fine_tuned:
        notes.append("Only the threshold moves: this is not a bundle of the default recipe.")
    if added := ", ".join(f"{attack.name} (family {attack.family})" for attack in new_classes):
        notes.append(f"{'New classes' if figures.fine_tuned else 'Not learnt'}: {added}.")
    if figures.log_flows and figures.log_seconds is None:
        notes.append("The log does not say how long it ran, so it is counted as one day.")
    sample = figures.log_false_positives or figures.labelled_false_positives
    flows = sample.flows if sample else 0
    if figures.max_fpr and flows < (needed := flows_needed(figures.max_fpr)):
        notes.append(
            f"Too few flows to support --max-fpr {figures.max_fpr:g}: there are {flows:,} benign "
            f"ones, and it takes {needed:,}. Later traffic may well exceed that rate, and the "
            "threshold was raised only as far as costs little recall."
        )
    if sample is None:
        notes.append(
            "No flow is labelled benign, so false alarms on this network may rise. Add some, or "
            "--benign. If the benign flows have another label, give --benign-label."
        )
    if figures.set_aside_flagged and figures.set_aside_flagged.after:
        notes.append(
            "Flows that were set aside still raise alarms, outside the budget. If they are benign, "
            "allow-list their sources, label them for --data, or add --trust-log."
        )
    hurt = sorted(costs.items(), key=lambda entry: -entry[1])
    if worst := [f"{name} {points(cost)}" for name, cost in hurt if cost > _NOTABLE_CLASS_COST]:
        notes.append(f"Recall falls most for {', '.join(worst)}.")
    return notes


def _objections(figures: Measured, home: Change | None, *, reachable: bool) -> list[str]:
    objections = []
    if not reachable:
        objections.append("no threshold meets --max-fpr, since benign flows get the highest score")
    elif figures.recall_cost is None and figures.threshold_after > figures.threshold_before:
        objections.append("the bundle carries nothing to estimate the loss of recall from")
    elif (figures.recall_cost or 0) > MOST_RECALL_COST:
        objections.append(
            f"it would cost about {points(figures.recall_cost or 0)} of recall, and the limit is "
            f"{points(MOST_RECALL_COST)}. Try a higher --max-fpr, or check what was taken as benign"
        )
    if figures.fine_tuned and home and home.after - home.before > _MOST_NEW_FALSE_POSITIVES:
        objections.append(
            f"it would call {home.after:.0%} of the benign traffic that it was trained on attacks. "
            "Check the labels, and --benign-label"
        )
    return objections


def model_card(manifest: Manifest, found: Findings) -> str:
    facts = {
        "Adapted from": ", then ".join(manifest.provenance.adapted_from),
        "Method": "fine-tuned" if found.figures.fine_tuned else "threshold moved",
        "Classes": ", ".join(attack.name for attack in manifest.classes),
        "Inputs": ", ".join(given.name for given in manifest.inputs),
    }
    if found.objections:
        facts["Written although"] = "; and ".join(found.objections)
    parts = [
        f"# Model card: {manifest.name}",
        "\n".join(f"- **{name}:** {as_markdown(fact)}" for name, fact in facts.items()),
        found.changes().markdown(),
        "The first ancestor's card gives the training data and the test results before adapting.",
    ]
    return "\n\n".join(parts) + "\n"
