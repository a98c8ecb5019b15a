"""The best accuracy that any model can have on each data set's test part.

python -m benchmarks papers.ceilings ../shared/data
"""

import argparse
from pathlib import Path

import numpy as np
from benchmarks.papers import runs
from benchmarks.papers.results import rows_of

from flowsieve_training.datasets.sampling import distinct_rows
from flowsieve_training.datasets.split import SplitSettings, split_rows
from flowsieve_training.evaluation.tables import Figures, percent


def ceiling(folder: Path) -> tuple[str, ...]:
    """Equal rows get one answer, so at best the commonest of their labels."""
    test = split_rows(rows_of(folder), SplitSettings()).test
    which = distinct_rows(test.features)[1]
    counts = np.zeros((which.max() + 1, len(test.label_names)))
    np.add.at(counts, (which, test.labels), 1)
    best = counts.max(axis=1).sum() / len(test)
    return folder.name, f"{len(test):,}", f"{len(counts):,}", percent(best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder for each data set")
    data = parser.parse_args().data
    header = ("Test part", "Rows", "Distinct", "End to end, at best")
    rows = [ceiling(data / name) for name in runs.DATA_SETS]
    print(Figures("Best possible accuracy", header, rows).markdown())


if __name__ == "__main__":
    main()
