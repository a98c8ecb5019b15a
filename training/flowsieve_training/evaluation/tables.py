"""Results as tables, for a terminal and for a model card."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from flowsieve_training.evaluation.metrics import (
    AlertResults,
    BinaryResults,
    MulticlassResults,
    Results,
)

_FALSE_ALERTS_SHOWN = 5
_MARKDOWN_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\`*[]<>|&"})


@dataclass(frozen=True)
class Figures:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] + ["---:"] * (len(self.header) - 1), *self.rows]
        body = "\n".join(f"| {' | '.join(map(as_markdown, line))} |" for line in lines)
        return f"## {as_markdown(self.title)}\n\n{body}"

    def rich(self) -> Table:
        table = Table(title=Text(self.title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
        for number, name in enumerate(self.header):
            table.add_column(Text(name), justify="right" if number else "left", overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(_printable(cell)) for cell in row))
        return table


def as_markdown(text: str) -> str:
    return _printable(text).translate(_MARKDOWN_ESCAPES)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2%}"


def decimal(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:.{places}f}"


def result_figures(results: Results) -> list[Figures]:
    sources = results.sources if len(results.sources) > 1 else {}
    stages = {"Stage 2, on true attacks": results.multiclass, "End to end": results.end_to_end}
    return [
        *_alert_figures(results.networks),
        detection_figures("Stage 1: attack or benign", {**sources, "all": results.binary}),
        Figures(
            "Naming the attack",
            ("", "Accuracy", "Macro-F1", "ROC-AUC"),
            [
                (name, percent(stage.accuracy), decimal(stage.macro_f1), decimal(stage.roc_auc, 4))
                for name, stage in stages.items()
            ],
        ),
        _class_figures(results),
        Figures(
            "Stage 2's confidence",
            ("", "Share"),
            [
                (
                    "Detected attacks of known classes called unknown",
                    percent(results.unknown_share),
                ),
                ("Calibration error on those attacks", percent(results.calibration_error)),
                ("Accuracy if it never said unknown", percent(results.best_guess_accuracy)),
            ],
        ),
    ]


def detection_figures(title: str, results: dict[str, BinaryResults]) -> Figures:
    return Figures(
        title,
        ("Data", "Recall", "Missed", "False-positive rate", "False positives", "ROC-AUC"),
        [
            (
                name,
                percent(each.recall),
                f"{each.missed:,}/{each.attacks:,}",
                percent(each.false_positive_rate),
                f"{each.false_positives:,}/{each.benign:,}",
                decimal(each.roc_auc, 4),
            )
            for name, each in results.items()
        ],
    )


def unused_column_figures(unused: Mapping[str, Sequence[str]]) -> list[Figures]:
    rows = [(", ".join(names), reason) for reason, names in unused.items()]
    return [Figures("Columns left out", ("Columns", "Why"), rows)] if rows else []


def print_figures(tables: Iterable[Figures]) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 160
    for figures in tables:
        console.print(figures.rich())


def print_results(results: Results) -> None:
    tables = [*result_figures(results), _confusion_figures(results.end_to_end)]
    if results.left_out:
        counts = [(reason, f"{count:,}") for reason, count in results.left_out.items()]
        tables.append(Figures("Records left out of these figures", ("Reason", "Records"), counts))
    print_figures(tables)


def _alert_figures(networks: Mapping[str, AlertResults]) -> list[Figures]:
    def row(name: str, *parts: AlertResults) -> tuple[str, ...]:
        fields = ("infected_hosts", "hosts_named", "alerts", "false_alerts", "unsure_alerts")
        return name, *(f"{sum(getattr(part, field) for part in parts):,}" for field in fields)

    rows = [row(*each) for each in networks.items()]
    rows += [row("all", *networks.values())] * (len(networks) > 1)
    header = ("Network", "Infected hosts", "Hosts named", "Alerts", "False alerts", "Unsure alerts")
    false = [
        (name, reason)
        for name, each in networks.items()
        for reason in each.false_alert_reasons[:_FALSE_ALERTS_SHOWN]
    ]
    tables = [
        Figures("Hosts named and false alerts", header, rows),
        Figures("The first false alerts of each network", ("Network", "Reason"), false),
    ]
    return [table for table in tables if table.rows]


def _class_figures(results: Results) -> Figures:
    alone = results.multiclass.classes
    return Figures(
        "Each class, end to end",
        ("Class", "Flows", "Precision", "Recall", "F1", "Stage 2 F1"),
        [
            (
                name,
                f"{each.support:,}",
                percent(each.precision),
                percent(each.recall),
                decimal(each.f1),
                decimal(alone[name].f1 if name in alone else None),
            )
            for name, each in results.end_to_end.classes.items()
            if each.support
        ],
    )


def _confusion_figures(results: MulticlassResults) -> Figures:
    """List the matrix's cells that are not zero: thirty columns do not fit a terminal."""
    rows = []
    for label, counts in zip(results.labels, results.confusion, strict=True):
        answers = dict(zip(results.labels, counts, strict=True))
        right = answers.pop(label)
        wrong = sorted(answers.items(), key=lambda answer: -answer[1])
        if any(counts):
            mistakes = ", ".join(f"{name} {count:,}" for name, count in wrong if count)
            rows.append((label, f"{right:,}", mistakes))
    return Figures("Confusion, end to end", ("Class", "Right", "Taken for"), rows)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
