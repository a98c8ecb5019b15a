"""What a person at a terminal sees: progress, attacks as they come, and a summary."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from flowsieve.cli.classifying.summary import Summary
from flowsieve.cli.printing import printable
from flowsieve.flows.sources.batches import Batch
from flowsieve.flows.sources.files import Progress
from flowsieve.incidents.changes import Record
from flowsieve.incidents.notices import SEVERITIES

_INCIDENTS_SHOWN = 40
_SHARE_TO_NAME = 0.1


@contextmanager
def progress_bar(read: Progress) -> Iterator[Callable[[Batch], None]]:
    """Give a function to call after each batch."""
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[records]:,} records"),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task, records = bar.add_task("", total=None, records=0), 0

        def advance(batch: Batch) -> None:
            nonlocal records
            records += len(batch.flows or ())
            bar.update(
                task,
                description=printable(Path(batch.file).name),
                total=None if batch.from_capture else read.size or None,
                completed=0 if batch.from_capture else read.bytes_read,
                records=records,
            )

        yield advance


def print_summary(summary: Summary) -> None:
    console = Console(highlight=False)
    for (feed, model), count in summary.routes.items():
        console.print(Text(printable(f"{count:,} {feed} records, scored by the '{model}' model")))
    shares = [
        (name, f"{n:,}", "not flows" if name == "skipped" else f"{n / summary.routes.total():.1%}")
        for name, n in summary.verdicts.items()
        if n
    ]
    _print_table(console, ("Verdict", "Records", "Share"), shares)
    findings = sorted(summary.findings.items(), key=lambda entry: -entry[1].flows)
    rows = [
        (
            name,
            found.family,
            f"{found.flows:,}",
            _hosts(found.sources, found.flows),
            _hosts(found.destinations, found.flows),
        )
        for name, found in findings
    ]
    _print_table(console, ("Attack", "Family", "Flows", "Mostly from", "Mostly to"), rows)
    for name, found in findings:
        if found.example:
            console.print(Text(printable(f"Why the first {name} flow is an attack:"), "bold"))
            for reason in found.example:
                console.print(Text(f"  {printable(reason)}"))


def print_attacks(summary: Summary) -> None:
    """One line for each type of attack in a batch that has just come."""
    for name, found in summary.findings.items():
        route = (_hosts(hosts, found.flows) for hosts in (found.sources, found.destinations))
        print(printable(f"{name}: {found.flows:,} flows, {' -> '.join(route)}"), flush=True)
        for reason in found.example:
            print(f"  {printable(reason)}", flush=True)


def print_notices(notices: list[Record]) -> None:
    for incident in notices:
        line = "{last_seen} {status} {severity} {family}: {reason}".format_map(incident)
        print(printable(line), flush=True)


def print_incidents(incidents: list[Record]) -> None:
    console, standing = Console(highlight=False), _standing(incidents)
    console.print(f"Incidents: {len(standing):,}")
    standing.sort(key=lambda each: (-SEVERITIES.index(each["severity"]), -each["flows"]))
    rows = [
        (each["severity"], each["family"], each["first_seen"], f"{each['flows']:,}", each["reason"])
        for each in standing[:_INCIDENTS_SHOWN]
    ]
    _print_table(console, ("Severity", "Family", "First seen", "Flows", "What happened"), rows)
    if len(standing) > len(rows):
        console.print(
            f"These are the {len(rows)} most severe. Redirect the output to get them all."
        )


def print_leads(leads: list[Record], most: int, summary: Summary, incidents: list[Record]) -> None:
    console = Console(highlight=False)
    rows = [
        (
            f"{lead['score']:.2f}",
            (lead["attack_type"] or "unclear") + (" (incident)" if lead["incident"] else ""),
            lead["reason"],
        )
        for lead in leads[:most]
    ]
    _print_table(console, ("Score", "Looks like", "Conversation"), rows, spaced=True)
    more = f"; these are the first {most:,}, and --top gives more" if len(leads) > most else ""
    console.print(f"Leads in {summary.routes.total():,} flows: {len(leads):,}{more}.")
    if standing := _standing(incidents):
        console.print(f"Incidents: {len(standing):,}. `flowsieve classify --incidents` lists them.")


def _standing(incidents: list[Record]) -> list[Record]:
    return [each for each in incidents if each["status"] != "withdrawn"]


def _hosts(counts: Counter[str], flows: int) -> str:
    named = [host for host, count in counts.most_common(3) if count >= _SHARE_TO_NAME * flows]
    return ", ".join(named) or ("many" if counts else "-")


def _print_table(
    console: Console,
    names: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    spaced: bool = False,
) -> None:
    table = Table(box=box.SIMPLE_HEAD, leading=spaced)
    for name in names:
        is_number = name in ("Records", "Share", "Flows", "Score")
        table.add_column(name, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    if table.row_count:
        console.print(table)
