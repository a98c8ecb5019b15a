"""The shipped behaviour model, adapted to one day of an office and tried on the next."""

import io
import json
import re
from contextlib import redirect_stdout

import numpy as np
import pytest
from tests.support import small_office as office
from tests.support.small_office import AGENTS, DESKS, LICENSED, write_log

from flowsieve import Detector, Pipeline
from flowsieve.cli.main import main
from flowsieve.incidents.store import triage
from flowsieve_training.datasets.split import row_hashes
from flowsieve_training.datasets.traffic import read_traffic
from flowsieve_training.export.replay import read_replay

DEVELOPER, THIEF, NEXT_THIEF = DESKS[-3:]
OLD_ATTACKS, NEW_ATTACKS = office.attacks(0), office.attacks(1)
CONFIRMED = next(iter(OLD_ATTACKS))


def own_tool(day):
    """Only a person can know that this is no beacon."""
    kind = office.shape(1.5, 14, 7000, 12, 1300)
    return office.timer(day, kind, 120, DEVELOPER, "192.0.2.99", 9001)


def sources(bundle, *logs):
    pipeline = Pipeline(Detector.load(bundle, "cpu"))
    pipeline.add_file(*logs)
    return {each["source"] for each in pipeline.incidents()}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """One run learns from the log, from two triage decisions and from an attack without a type."""
    folder = tmp_path_factory.mktemp("office")
    theft = office.data_theft(0, THIEF)
    first = write_log(
        folder / "first.csv", office.ordinary_day(0), own_tool(0), theft, *OLD_ATTACKS.values()
    )
    write_log(
        folder / "next.csv",
        office.ordinary_day(1),
        own_tool(1),
        office.data_theft(1, NEXT_THIEF),
        *NEW_ATTACKS.values(),
    )
    labelled = write_log(folder / "labelled.csv", [each | {"label": "attack"} for each in theft])
    with Pipeline("portable", device="cpu", state_dir=folder / "state") as pipeline:
        pipeline.add_file(first)
        ids = {each["source"]: each["id"] for each in pipeline.incidents()}
        triage.decide(pipeline.store.database, [ids[DEVELOPER]], "false-positive", None)
        triage.decide(pipeline.store.database, [ids[CONFIRMED]], "confirmed", None)
    options = ["--benign", first, "--data", labelled, "--triage", folder / "state"]
    with redirect_stdout(io.StringIO()) as printed:
        status = main(["adapt", "portable", *map(str, options), "--out", str(folder / "site")])
    assert status == 0, printed.getvalue()
    (folder / "printed.txt").write_text(printed.getvalue())
    return folder


@pytest.fixture(scope="module", params=[["next.csv"], ["first.csv", "next.csv"]], ids=" ".join)
def next_day(work, request):
    """The sources of incidents before and after, with a new context and with yesterday's."""
    logs = [work / name for name in request.param]
    return sources("portable", *logs), sources(work / "site", *logs)


def test_the_sites_software_raises_no_incident_the_next_day(next_day):
    before, after = next_day
    assert before >= {*AGENTS, DEVELOPER}
    assert after.isdisjoint({*AGENTS, *LICENSED, DEVELOPER})
    assert after <= {*OLD_ATTACKS, *NEW_ATTACKS, THIEF, NEXT_THIEF}


def test_new_attacks_are_still_found_though_their_like_were_in_the_log(next_day):
    before, after = (each & NEW_ATTACKS.keys() for each in next_day)
    assert len(before) >= 5
    assert after >= before


def test_an_attack_taught_without_a_type_is_an_incident_on_another_host(next_day):
    before, after = next_day
    assert NEXT_THIEF in after - before


def test_the_output_says_which_incidents_were_learnt(work):
    printed = (work / "printed.txt").read_text()
    learnt, rest = printed.split("Not learnt as ordinary")
    for desk in (*AGENTS, DEVELOPER):
        assert f" {desk} " in learnt
    for attacker in sources("portable", work / "first.csv") & OLD_ATTACKS.keys():
        assert f" {attacker} " in rest
        assert f" {attacker} " not in learnt
    assert "marked as benign" in learnt
    assert re.search(rf"only by the new bundle.*unknown [^\n]*{THIEF}", rest, re.DOTALL)
    assert "marked as an attack" in rest
    assert "2 of 2 decided incidents" in rest
    figures = json.loads((work / "site/manifest.json").read_text())["results"]["adaptation"]
    assert figures["incidents_after"] <= figures["incidents_before"] - len(AGENTS)


def test_the_bundle_has_no_real_flow_and_no_address(work):
    (bundle,) = Detector.load(work / "site", "cpu").bundles.values()
    real = read_traffic(bundle, [work / "first.csv"]).features
    assert not np.isin(row_hashes(read_replay(bundle)[0]), row_hashes(real)).any()
    for name in ("manifest.json", "README.md"):
        assert "10.1.0." not in (work / "site" / name).read_text()


def test_decisions_about_another_day_are_refused(work, capsys):
    options = ["--benign", work / "next.csv", "--triage", work / "state", "--out", work / "none"]
    assert main(["adapt", "portable", *map(str, options)]) == 1
    assert "none of the 2 decided incidents has flows" in capsys.readouterr().err
