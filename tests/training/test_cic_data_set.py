import numpy as np
import pytest
from tests.support.flows import as_csv, lookup, probe

from flowsieve.errors import FlowsieveError
from flowsieve.schema import Input
from flowsieve_training.core.registry import Choice
from flowsieve_training.datasets import cic_labels
from flowsieve_training.datasets.loading import read_rows, read_split
from flowsieve_training.datasets.split import SplitSettings

AUTO = Choice(name="auto")


def write(path, labels, column=" Label", **changes):
    records = [probe(n) | changes | {column: label} for n, label in enumerate(labels)]
    path.write_bytes(as_csv(records))
    return path


@pytest.mark.parametrize(
    ("spellings", "name", "family"),
    [
        (["Web Attack \ufffd XSS", "Brute Force -XSS"], "Web Attack - XSS", "web-attack"),
        (["DoS slowloris", "DoS attacks-Slowloris"], "DoS Slowloris", "dos"),
        (["Portscan", "Infiltration - Portscan"], "PortScan", "scan"),
        (["DrDoS_LDAP", "LDAP"], "DrDoS LDAP", "dos"),
        (["Our own"], "Our own", "unknown"),
    ],
)
def test_an_attack_has_one_name(spellings, name, family):
    found = {cic_labels.attack_class(spelling) for spelling in spellings}
    assert [(each.name, each.family) for each in found] == [(name, family)]


def test_labels_are_read_and_what_is_left_out_is_counted(tmp_path):
    labels = ["BENIGN", "Benign", "Bot", "Botnet", "Botnet - Attempted", "", "NeedManualLabel"]
    records = [probe(n) | {"Label": label} for n, label in enumerate(labels)]
    records.append(lookup() | {"Flow Duration": "abc", "Label": "BENIGN"})
    (tmp_path / "day.csv").write_bytes(as_csv(records))
    (tmp_path / "README.md").write_text("Notes")
    rows = read_rows(AUTO, [tmp_path, tmp_path / "day.csv"])
    assert [rows.label_names[label] for label in rows.labels] == [
        "benign", "benign", "Bot", "Bot", "benign",
    ]  # fmt: skip
    assert rows.left_out == {"unlabelled": 2, "unscored": 1}


def test_the_published_files_stray_byte_in_a_label_is_read(tmp_path):
    path = write(tmp_path / "day.csv", ["BENIGN", "Web Attack @ Brute Force"])
    path.write_bytes(path.read_bytes().replace(b"@", b"\x96"))
    assert read_rows(AUTO, [path]).label_names == ("benign", "Web Attack - Brute Force")


def test_large_values_are_rounded_for_training_only(tmp_path):
    path = write(tmp_path / "day.csv", ["Bot"], **{"Flow Duration": 12_345_678})
    duration = (Input(name="flow_duration"),)
    assert read_rows(AUTO, [path]).features_for(duration).tolist() == [[12_300_000]]
    assert read_rows(AUTO, [path], view="cic", inputs=duration).features.tolist() == [[12_345_678]]


def test_test_files_are_the_whole_test_part(tmp_path):
    first = write(tmp_path / "first.csv", ["BENIGN", "Bot"] * 10)
    second = write(tmp_path / "second.csv", ["DDoS"] * 3)
    split = read_split(AUTO, SplitSettings(), [first], [second])
    assert np.array(split.test.label_names)[split.test.labels].tolist() == ["DDoS"] * 3
    assert len(split.train) + len(split.validation) == 20


def test_data_that_cannot_be_used_is_refused_by_name(tmp_path):
    with pytest.raises(FlowsieveError, match="absent does not exist"):
        read_rows(AUTO, [tmp_path / "absent"])
    with pytest.raises(FlowsieveError, match="has no files"):
        read_rows(AUTO, [tmp_path])
    path = write(tmp_path / "day.csv", ["Bot"], column="Verdict")
    with pytest.raises(FlowsieveError, match=r"day\.csv has no labelled flow .* no label in Label"):
        read_rows(AUTO, [path])
    assert len(read_rows(Choice(name="auto", label_column="Verdict"), [path])) == 1
