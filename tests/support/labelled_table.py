"""A small invented table of labelled connections, with words, blanks and a rare class."""

import csv

import numpy as np

# For each label: how many rows, the usual services, and typical packet size, count and duration.
KINDS = {
    "ok": (200, ["http", "dns", "ssh"], (900, 30, 5)),
    "flood": (90, ["http", "dns"], (100, 300, 0.5)),
    "sweep": (50, ["other"], (100, 3, 0.05)),
    "guessing": (8, ["ssh"], (200, 12, 40)),
}
LABEL_OPTIONS = ("--label", "verdict", "--benign-label", "ok")
LABEL_SETTINGS = {"data.label_column": "verdict", "data.benign_label": "ok"}


def labelled_records(seed=0):
    random = np.random.default_rng(seed)
    records = []
    for label, (count, services, typical) in KINDS.items():
        for _ in range(count):
            size, packets, seconds = (random.lognormal(np.log(typical), 0.25)).round(3).tolist()
            records.append(
                {
                    "service": str(random.choice(services)),
                    "protocol": "tcp",
                    "duration": seconds,
                    "packets_out": round(packets),
                    "bytes_out": round(packets) * round(size),
                    "packets_back": round(packets / 2),
                    "bytes_back": round(packets / 2) * 60,
                    "rate": round(size / seconds, 1) if random.random() > 0.1 else None,
                    "noise": round(random.normal(), 3),
                    "verdict": label,
                }
            )
    return records


def write_csv(path, records, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, records[0], **dialect)
        writer.writeheader()
        writer.writerows(records)
    return path
