"""What `/classify` answers: results as the compiled writer spells them, and warnings."""

import json

import numpy as np
import pytest
from tests.flows.paths import compiled_path
from tests.support.exporters import as_suricata, to_arrow, to_csv, to_ndjson, zeek_flow, zeek_probe
from tests.support.flows import mixed

from flowsieve import Detector
from flowsieve.http import result_loop
from flowsieve.http.replies import FullReply, SummaryReply, encode, small_replies

DETECTOR = Detector.load(device="cpu")
EVE = [as_suricata(zeek_flow(number)) for number in range(100)]
ALERT = EVE[0] | {"event_type": "alert"}
ZEEK = [(zeek_flow, zeek_probe)[number % 2](number) for number in range(100)]


def judged(body):
    with compiled_path():
        list(DETECTOR.reader().read_bytes(body))
        return [DETECTOR.judge(flows) for flows in DETECTOR.reader().read_bytes(body)]


def written(verdicts):
    result_loop.WRITE.compile()
    results = result_loop.write_results(verdicts)
    return results and b"[%b]" % results


@pytest.mark.parametrize(
    "body",
    [
        to_csv(mixed(100)),
        to_ndjson([*EVE, ALERT, EVE[0] | {"proto": "none such"}]),
        to_ndjson([*ZEEK, ZEEK[0] | {"uid": None}, ZEEK[0] | {"uid": 7}, ZEEK[0] | {"uid": ""}]),
        to_arrow(ZEEK),
    ],
    ids=["attacks", "skipped and unscored", "ids", "arrow"],
)
def test_the_loop_writes_what_the_general_path_writes(body):
    (verdicts,) = judged(body)
    assert written(verdicts) == encode(verdicts.to_results())
    assert len(result_loop.WRITE.compile().signatures) == 1


def test_scores_are_spelt_as_the_general_path_spells_them():
    (verdicts,) = judged(to_csv(mixed(5) * 600))
    spread = np.random.default_rng(0).random(2000) ** 6
    verdicts.score = np.float32([*np.arange(500) / 1e6, *np.arange(500) / 499, *spread])
    assert written(verdicts) == encode(verdicts.to_results())


def reply(kind, body):
    building = kind()
    for verdicts in judged(body):
        building.add(verdicts)
    return json.loads(building.body())


@pytest.mark.parametrize("name", ['a"b', "a\\b", "é"])
def test_an_id_that_needs_escaping_stays_text(name):
    body = to_arrow([*ZEEK, ZEEK[0] | {"uid": name}])
    assert reply(FullReply, body)["results"][-1]["id"] == name


@pytest.mark.parametrize("kind", [FullReply, SummaryReply])
def test_a_reply_warns_of_no_flows_and_of_poor_times(kind):
    assert "warnings" not in reply(kind, to_ndjson([*EVE, ALERT]))
    for body in (b"", b"[]", to_ndjson([ALERT])):
        (warning,) = reply(kind, body)["warnings"]
        assert "no flows" in warning
    (warning,) = reply(kind, to_csv([each | {"ts": "1.76757E+12"} for each in ZEEK]))["warnings"]
    assert "simultaneous" in warning


def test_of_requests_that_share_a_batch_only_the_one_at_fault_is_warned():
    (verdicts,) = judged(to_ndjson([EVE[0], ALERT, ALERT, EVE[1]]))
    replies = list(map(json.loads, small_replies(verdicts, [1, 1, 2])))
    assert [len(each["results"]) for each in replies] == [1, 1, 2]
    assert ["warnings" in each for each in replies] == [False, True, False]
