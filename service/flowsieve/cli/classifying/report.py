"""The page that `--report` names."""

from collections.abc import Iterable
from pathlib import Path

from flowsieve.cli.printing import warn
from flowsieve.http.report import report_page
from flowsieve.outputs import check_report, save_report
from flowsieve.runtime.findings import Findings
from flowsieve.runtime.pipeline import Pipeline


class Report(Findings):
    def __init__(self, path: Path) -> None:
        super().__init__()
        check_report(path)
        self._path = path

    def save(self, pipeline: Pipeline, errors: Iterable[str]) -> None:
        save_report(self._path, report_page(self.record(pipeline, list(errors))))
        warn(f"Wrote {self._path}")
