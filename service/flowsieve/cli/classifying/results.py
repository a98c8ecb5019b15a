"""Where the verdicts and incidents of `flowsieve classify` go."""

import argparse
import sys

from flowsieve.cli.classifying.output import STANDARD_OUTPUT, Output
from flowsieve.cli.classifying.summary import Summary
from flowsieve.cli.printing import json_lines, print_lines
from flowsieve.detection.verdicts import Verdicts
from flowsieve.flows.sources.batches import Batch
from flowsieve.flows.sources.merging import has_flows
from flowsieve.incidents.changes import Record
from flowsieve.runtime.pipeline import Pipeline
from flowsieve.runtime.verdict_table import as_records


class Results:
    """rich is slow to import, so the `terminal` module waits until it is needed."""

    def __init__(
        self, args: argparse.Namespace, output: Output | None, *, several_files: bool
    ) -> None:
        self._output, self._several_files = output, several_files
        self._explain, self._following, self._incidents = args.explain, args.follow, args.incidents
        self._for_people = sys.stdout.isatty() and args.output != STANDARD_OUTPUT
        self._prints_verdicts = not (self._for_people or output or args.incidents or args.report)
        self.has_records = bool(output or self._prints_verdicts)
        """Whether each record's verdict is written somewhere."""
        self.summary = Summary(detailed=self._for_people, explained=self._explain)

    def add(self, batch: Batch, verdicts: Verdicts) -> None:
        self.summary.add(batch, verdicts)
        if self._following:
            self.summary.print_warnings()
        if not len(verdicts) or (batch.names_only and not has_flows(verdicts.flows)):
            return
        if self._output:
            self._output.write(batch, verdicts)
        if self._prints_verdicts:
            # Only the lines of one log can be matched to its records by their order.
            is_plain = not (batch.from_capture or self._several_files)
            print_lines(
                json_lines(verdicts.to_results() if is_plain else as_records(batch, verdicts))
            )
        if self._following and self._for_people and not self._incidents:
            from flowsieve.cli.classifying.terminal import print_attacks

            latest = Summary(detailed=True, explained=self._explain)
            latest.add(batch, verdicts)
            print_attacks(latest)

    def announce(self, notices: list[Record]) -> None:
        if self._incidents and self._for_people:
            from flowsieve.cli.classifying.terminal import print_notices

            print_notices(notices)
        elif self._incidents:
            print_lines(json_lines(notices))

    def finish(self, pipeline: Pipeline) -> None:
        if self._following:
            self.announce(pipeline.commit(final=True))
        if self._for_people:
            from flowsieve.cli.classifying.terminal import print_incidents, print_summary

            print_summary(self.summary)
            if self._incidents:
                print_incidents(pipeline.incidents())
        elif self._incidents and not self._following:
            print_lines(json_lines(pipeline.incidents()))
        self.summary.print_conclusions()
