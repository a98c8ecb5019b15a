"""One run of `flowsieve classify`: where each batch's verdicts go."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from flowsieve.cli.classifying.inputs import Source
from flowsieve.cli.classifying.output import STANDARD_OUTPUT, Output
from flowsieve.cli.classifying.summary import Tally, printable
from flowsieve.cli.classifying.verdict_table import as_lines, encode_lines
from flowsieve.detection.detector import Detector
from flowsieve.flows.flows import Flows

if TYPE_CHECKING:
    from flowsieve.incidents.aggregator import Aggregator


class Job:
    """rich and the incident tracker are slow to import, so each waits until it is needed."""

    def __init__(self, args: argparse.Namespace, detector: Detector, output: Output | None) -> None:
        self._detector, self._output = detector, output
        self._explain, self._following = args.explain, args.follow
        self._for_people = sys.stdout.isatty() and args.output != STANDARD_OUTPUT
        self._prints_verdicts = not (self._for_people or output or args.incidents)
        self._aggregator: Aggregator | None = None
        if args.incidents:
            from flowsieve.incidents import aggregator

            self._aggregator = aggregator.Aggregator(args.allow)
        timed = bool(output or args.incidents)
        self.tally = Tally(detailed=self._for_people, timed=timed, explained=self._explain)

    def add(self, source: Source, flows: Flows) -> None:
        explain = self._explain and bool(self._output or self._prints_verdicts)
        verdicts = self._detector.judge(flows, explain=explain)
        place = (verdicts, source.name, source.records + 1)
        source.records += len(verdicts)
        self.tally.add(*place)
        if self._output:
            self._output.write(*place)
        if self._prints_verdicts:
            # A capture has no records of the user's own to match the verdicts to.
            _write(as_lines(*place) if source.is_capture else encode_lines(verdicts.to_results()))
        if self._aggregator:
            from flowsieve.incidents.evidence import evidence_of

            self._aggregator.add(evidence_of([verdicts]))
        elif self._following and self._for_people and len(verdicts.attack_rows):
            from flowsieve.cli.classifying.terminal import print_attacks

            latest = Tally(detailed=True, timed=False, explained=self._explain)
            latest.add(*place)
            print_attacks(latest)

    def announce(self) -> None:
        if self._aggregator and self._following:
            self._print_notices(self._aggregator.notices())

    def finish(self, *, failed: bool) -> None:
        if failed and not self.tally.verdicts.total():
            return
        if self._output:
            self._output.keep()
        if self._aggregator and self._following:
            self._print_notices(self._aggregator.flush())
        if self._for_people:
            from flowsieve.cli.classifying.terminal import print_incidents, print_summary

            print_summary(self.tally)
            if self._aggregator:
                print_incidents(self._aggregator.incidents())
        elif self._aggregator and not self._following:
            _write(encode_lines(self._aggregator.incidents()))
        for warning in self.tally.warnings():
            print(warning, file=sys.stderr)

    def _print_notices(self, notices: list[dict[str, Any]]) -> None:
        if not self._for_people:
            _write(encode_lines(notices))
            return
        from flowsieve.cli.classifying.terminal import print_notice

        for notice in notices:
            print_notice(notice)


def report_failure(source: Source) -> None:
    done = f" (after {source.records:,} records)" if source.records else ""
    print(f"flowsieve: {printable(str(source.failure))}{done}", file=sys.stderr)


def _write(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()
