"""A table as people really save it gives the clean table's flows."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from tests.feeds.records import DOWNLOAD, FLOWS, counters_of, portable, read

from flowsieve.errors import InputTooLargeError

LONG = replace(DOWNLOAD, duration=1234.5, bytes_back=2_345_678, packets_back=1700)
SAVED = [*FLOWS, LONG]


def table(delimiter=",", number=str, ending="\n"):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(vars(DOWNLOAD))
    for flow in SAVED:
        cells = vars(flow).items()
        writer.writerow(c if isinstance(c, str) or n == "start" else number(c) for n, c in cells)
    return text.getvalue().replace("\n", ending)


def grouped(group, mark):
    return lambda value: f"{value:,}".translate(str.maketrans(",.", group + mark))


HEADER, *ROWS = table().splitlines(keepends=True)
WAYS = {
    "semicolons and decimal commas": table(";", lambda value: str(value).replace(".", ",")),
    "grouped with points": table(";", grouped(".", ",")),
    "grouped with commas": table(",", grouped(",", ".")),
    "grouped with spaces": table(";", grouped("\u202f", ",")),
    "tabs": table("\t"),
    "bars": table("|"),
    "spaces, with more at the ends": table(" ", ending="  \n"),
    "Windows": "\ufeff" + table(ending="\r\n"),
    "old Macintosh": table(ending="\r"),
    "a title and empty rows": "Flows, 1 January\n\n" + table(ending="\n,,,,,,,,,,\n\n"),
    "a total row": table() + "Total,,1,1,1,6,9,90,90,9000,9000\n",
    "two files joined": HEADER + "".join(ROWS[:2]) + HEADER + "".join(ROWS[2:]),
    "a comma after each record": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "no final line break": table().rstrip(),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_resaved_table_reads_as_the_clean_one(way):
    batches = list(portable().reader().read_bytes(WAYS[way].encode()))

    np.testing.assert_allclose(np.concatenate([b.features for b in batches]), counters_of(SAVED))
    sources = [source for batch in batches for source in batch.endpoints.source.to_pylist()]
    assert sources == [flow.source for flow in SAVED]
    assert not any(batch.errors for batch in batches)


@pytest.mark.parametrize("cell", ["1,250", "1.250"])
def test_a_mark_that_could_be_either_is_not_guessed(cell):
    body = f"protocol;duration;packets_out;bytes_out\ntcp;{cell};9;900\n"

    assert f"{cell} (thousands, or a fraction?)" in read(body.encode()).errors[0]


def test_a_list_in_another_column_does_not_make_points_into_thousands():
    header = "protocol\tduration\tpackets_out\tbytes_out\tports\n"
    body = header + "tcp\t1.250\t9\t900\t80,8080\n" + "tcp\t0.5\t9\t900\t80\n"

    assert read(body.encode()).counters.duration.tolist() == [1.25, 0.5]


def test_a_short_row_is_unscored_and_keeps_its_place():
    flows = read((HEADER + ROWS[0] + "192.0.2.1,192.0.2.2\n" + ROWS[1]).encode())

    assert flows.errors == {1: "expected 11 columns, got 2"}
    np.testing.assert_allclose(flows.features[flows.scorable], counters_of(FLOWS[:2]))


def test_a_row_with_nothing_but_an_unused_cell_is_unscored_and_keeps_its_place():
    body = b"protocol,duration,packets_out,bytes_out,label\n,,,,odd\n,,,,\n6,1,1,40,scan\n"

    assert read(body).scorable.tolist() == [False, True]


def test_a_header_above_every_record_gives_one_batch():
    assert len(read((HEADER + ROWS[0]).encode() * 3000)) == 3000


def test_a_header_that_keeps_changing_is_refused():
    body = "".join(f"c{number},{HEADER}x,{ROWS[0]}" for number in range(101))

    with pytest.raises(InputTooLargeError, match="header changes"):
        list(portable().reader().read_bytes(body.encode()))


def test_a_stray_quote_costs_no_other_record_and_a_quoted_line_break_none():
    notes = ['"two\nlines"', '"unclosed', "plain", '5" disk', '"closed"']
    body = HEADER.replace("\n", ",note\n") + "".join(f"{ROWS[0][:-1]},{note}\n" for note in notes)

    assert read(body.encode()).scorable.tolist() == [True] * len(notes)
