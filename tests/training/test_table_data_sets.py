import gzip
from collections import Counter

import numpy as np
import pytest
from tests.support.labelled_table import labelled_records, write_csv

from flowsieve.flows.headerless import AWID_COLUMNS, KDD_FEATURES, UNSW_COLUMNS
from flowsieve_training.core.registry import Choice, TrainingDataError
from flowsieve_training.datasets.loading import read_rows


def read(*paths, **settings):
    return read_rows(Choice(name="auto", **settings), paths)


def own(path, **settings):
    return read(path, **{"label_column": "verdict", "benign_label": "ok"} | settings)


def counts(rows):
    return Counter(rows.label_names[label] for label in rows.labels)


def names(rows):
    return [given.name for given in rows.inputs]


def kdd_lines(*labels):
    numbers = ",".join(["0"] * 36)
    return "".join(f"0,tcp,http,SF,{n},{numbers},{label}\n" for n, label in enumerate(labels))


def test_kdd99_labels_become_categories_and_corrected_is_the_test_file(tmp_path):
    (tmp_path / "kddcup.data_10_percent_corrected").write_text(
        kdd_lines("normal.", "smurf.", "phf.")
    )
    (tmp_path / "corrected.gz").write_bytes(gzip.compress(kdd_lines("saint.", "novel.").encode()))
    (tmp_path / "kddcup.names").write_text("duration: continuous.\nservice: symbolic.\n")
    rows = read(tmp_path)
    assert counts(rows) == {"benign": 1, "DoS": 1, "R2L": 1, "Probe": 1, "novel": 1}
    assert counts(rows.take(rows.official_test)) == {"Probe": 1, "novel": 1}
    assert names(rows) == list(KDD_FEATURES)


@pytest.mark.parametrize("header", ["", ",".join([*KDD_FEATURES, "outcome", "score"]) + "\n"])
def test_nsl_kdd_never_learns_from_the_difficulty_or_reads_a_subset_twice(tmp_path, header):
    for name in ("KDDTrain+.txt", "KDDTrain+_20Percent.txt", "KDDTest+.txt", "KDDTest-21.txt"):
        (tmp_path / name).write_text(header + kdd_lines("normal,21", "rootkit,3", "normal,20"))
    rows = read(tmp_path)
    assert counts(rows) == {"benign": 4, "U2R": 2}
    assert names(rows) == list(KDD_FEATURES)


def test_unsw_nb15s_whole_files_have_no_header_and_no_category_for_benign(tmp_path):
    start = "192.0.2.1,1,192.0.2.2,2,tcp,FIN," + ",".join(["1"] * (len(UNSW_COLUMNS) - 8))
    path = tmp_path / "UNSW-NB15_1.csv"
    labels = (",0", " Fuzzers ,1", "Backdoors,1", "Backdoor,1")
    path.write_text("".join(f"{start},{label}\n" for label in labels), encoding="utf-8-sig")
    rows = read(path)
    assert counts(rows) == {"benign": 1, "Fuzzers": 1, "Backdoor": 2}
    assert not {"srcip", "sport", "stime", "label", "attack_cat"} & set(names(rows))


def test_awid_reads_a_question_mark_as_blank(tmp_path):
    lines = []
    for length, label in (("60", "normal"), ("?", "flooding"), ("80", "normal")):
        cells = dict.fromkeys(AWID_COLUMNS, "?") | {"frame.len": length, "wlan.fc.ds": "0x01"}
        lines.append(",".join([*(cells[name] for name in AWID_COLUMNS[:-1]), label]))
    (tmp_path / "1").write_text("\n".join(lines))
    rows = read(tmp_path)
    assert names(rows) == ["frame.len", "wlan.fc.ds"]
    np.testing.assert_array_equal(rows.features[:, 0], [60, np.nan, 80])
    assert rows.classes[0].family == "dos"


@pytest.mark.parametrize(
    ("path", "inputs", "expected"),
    [
        (
            "nsl-kdd/KDDTest+.txt.gz",
            41,
            {"benign": 9711, "DoS": 7458, "Probe": 2421, "R2L": 2754, "U2R": 200},
        ),
        ("kdd99/corrected.gz", 41, {"benign": 60593, "DoS": 229853, "Probe": 4166}),
        ("unsw-nb15", 42, {"benign": 37000, "Generic": 18871, "Worms": 44}),
        ("nf-bot-iot-v2", 38, {"benign": 1033, "Theft": 28}),
        ("awid2", 130, {"benign": 3854, "authentication_request": 336}),
    ],
)
def test_published_files_load_whole(shared, path, inputs, expected):
    rows = read(shared / "data" / path)
    assert len(rows.inputs) == inputs
    assert expected.items() <= counts(rows).items()
    assert not rows.left_out


def test_an_own_table_leaves_out_what_names_a_record_or_repeats_its_label(tmp_path):
    records = labelled_records()
    for number, record in enumerate(records):
        record |= {"ID": number, "is_attack": int(record["verdict"] != "ok"), "empty": ""}
        record |= {"peer": f"192.0.2.{number % 5}", "seen": f"2024-05-0{number % 3 + 1}"}
        record |= {"ticket": f"T{number}", "Binary Label": record["is_attack"]}
    path = write_csv(tmp_path / "flows.csv", records)
    rows = own(path, ignore=["Noise"])
    assert names(rows) == [*labelled_records()[0]][:-2]
    assert [given.name for given in rows.inputs if given.may_be_blank] == ["rate"]
    assert rows.inputs[0].vocabulary == ("dns", "http", "other", "ssh")
    assert names(own(path, columns=["ID", "rate"])) == ["ID", "rate"]


def test_an_own_table_as_a_spreadsheet_saves_it_gives_the_same_rows(tmp_path):
    clean = own(write_csv(tmp_path / "clean.csv", labelled_records()))
    records = labelled_records()
    for record in records[::2]:
        record["service"] = record["service"].upper()
        record["verdict"] = record["verdict"].replace("ok", " OK")
    saved = write_csv(tmp_path / "saved.csv", records, delimiter=";")
    text = saved.read_text().replace(".", ",").replace("verdict", "Verdict")
    saved.write_text(f"Flows of May\n\n{text};;;;;;;;;\n", encoding="utf-8-sig")
    rows = own(saved)
    assert rows.inputs == clean.inputs
    np.testing.assert_array_equal(rows.features, clean.features)
    np.testing.assert_array_equal(rows.labels, clean.labels)


def test_a_stray_word_costs_its_row_and_not_the_column(tmp_path):
    records = labelled_records()
    records[0]["duration"], records[1]["verdict"] = "oops", ""
    rows = own(write_csv(tmp_path / "flows.csv", records))
    assert rows.left_out == {"unscored": 1, "unlabelled": 1}
    assert rows.inputs[names(rows).index("duration")].vocabulary is None


def test_numeric_labels_and_families(tmp_path):
    records = [{"size": n, "verdict": label} for n, label in enumerate(["0", "0.0", "1", "1.0"])]
    rows = own(write_csv(tmp_path / "flows.csv", records), benign_label=0, families={"1": "scan"})
    assert counts(rows) == {"benign": 2, "1": 2}
    assert rows.classes[0].family == "scan"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "--label and --benign-label"),
        ({"label_column": "outcome"}, "no column 'outcome', only size, verdict"),
        ({"label_column": "verdict", "ignore": ["sise"]}, "no column 'sise'"),
        ({"label_column": "verdict", "benign_label": "fine"}, "'fine'.*bad, ok"),
    ],
)
def test_a_wrong_setting_for_an_own_table_is_named(tmp_path, settings, message):
    records = [{"size": 1, "verdict": "ok"}, {"size": 2, "verdict": "bad"}]
    with pytest.raises(TrainingDataError, match=message):
        read(write_csv(tmp_path / "flows.csv", records), **settings)
