import numpy as np
import pyarrow as pa
import pytest
from tests.feeds import records
from tests.feeds.records import DOWNLOAD, read
from tests.support.exporters import to_csv

from flowsieve.flows.times import CALENDAR, EPOCH, Clock

JULY_25 = 1_721_912_405  # 2024-07-25 13:00:05 UTC


@pytest.mark.parametrize(
    ("text", "fraction"),
    [
        ("1721912405.25", 0.25),
        ("1721912405250", 0.25),
        ("1721912405000000000", 0),
        ("2024-07-25T13:00:05.25Z", 0.25),
        ("2024-07-25T15:00:05.000001+0200", 1e-6),
        ("2024-07-25 13:00:05.123456789", 0.123456),
        ("2024-07-25 13:00:05 UTC", 0),
        ("2024/07/25 13:00:05", 0),
        ("25/07/2024 01:00:05 PM", 0),
        ("7/25/24 1:00:05 pm", 0),
        ("25-Jul-2024 13:00:05", 0),
        ("July 25, 2024 1:00:05 PM", 0),
        ("Jul 25, 2024 @ 13:00:05.125", 0.125),
        ("25.07.2024 13:00:05,5", 0.5),
    ],
)
def test_a_time_reads_the_same_whatever_is_beside_it(text, fraction):
    alone = EPOCH.read(pa.array([text, None] * 9))
    among_others = EPOCH.read(pa.array(["noon: or so", text]))

    assert alone[0] == among_others[1] == pytest.approx(JULY_25 + fraction, abs=5e-7)
    assert np.isnan([alone[1], among_others[0]]).all()


def test_a_small_number_is_a_spreadsheet_day_only_where_the_exporter_writes_dates():
    column = pa.array(["45498.5"])

    assert CALENDAR.read(column)[0] == JULY_25 - 3605
    assert EPOCH.read(column)[0] == 45498.5


def test_day_and_month_are_not_guessed():
    column = pa.array(["05/07/2024 13:00:05"])

    assert np.isnan(EPOCH.read(column)[0])
    assert Clock(day_first=True).read(column)[0] == JULY_25 - 20 * 86_400


@pytest.mark.parametrize("text", ["-5", "inf", "1e300", "2024-13-45 10:00:00", "31/02/2024 10:00"])
def test_what_is_no_time_is_unknown(text):
    assert np.isnan(EPOCH.read(pa.array([text]))[0])


@pytest.mark.parametrize(
    "start", [None, "0", "1970-01-01T01:00:00.000", "1970-01-21 10:59:30", "05/07/2024 13:00:05"]
)
def test_an_unknown_start_is_not_made_up_and_is_reported(start):
    flows = read(to_csv([vars(DOWNLOAD), vars(DOWNLOAD) | {"start": start}]))

    np.testing.assert_array_equal(flows.endpoints.start, [DOWNLOAD.start, np.nan])
    assert flows.all_scorable
    (warning,) = flows.warnings
    assert warning.startswith("start: some start times are missing")
    assert flows.warnings_about(slice(0, 1)) == []


@pytest.mark.parametrize(
    ("write", "field", "start", "step"),
    [
        (vars, "start", "25/07/2024 13:01", 60),
        (vars, "start", "2024-07-25T13:01", 60),
        (records.zeek, "ts", "1.77E+09", 1e7),
        (records.nprobe, "FLOW_START_MILLISECONDS", "1.76757E+12", 1e4),
        (records.nfstream, "bidirectional_first_seen_ms", "1.76757E+12", 1e4),
    ],
)
def test_a_rounded_start_gives_its_step_and_is_reported(write, field, start, step):
    flows = read(to_csv([write(DOWNLOAD) | {field: start}] * 5))

    assert flows.details.time_step.tolist() == [step] * 5
    (warning,) = flows.warnings
    assert warning.startswith(f"{field}: the start times are rounded")


@pytest.mark.parametrize(
    "start", ["1767570000", "2024-07-25T13:00:00+02:00", "25/07/2024 13:00:00"]
)
def test_an_exact_start_may_be_a_round_number(start):
    flows = read([vars(DOWNLOAD) | {"start": start}])

    assert (flows.details.time_step, flows.warnings) == (None, [])


@pytest.mark.parametrize("time", ["1970-01-01T00:00:00.000", "25/07/2024 13:01"])
def test_equal_times_that_are_unset_or_rounded_give_no_duration(time):
    flows = read([records.nfdump_json(DOWNLOAD) | {"first": time, "last": time}])

    assert flows.all_scorable
    assert np.isnan(flows.counters.duration).all()


@pytest.mark.parametrize(
    "duration", ["1 days 00:00:12.500000", "1 day, 0:00:12.5", "P1DT0H0M12.5S", "24:00:12.500"]
)
def test_a_duration_as_pandas_or_nfdump_prints_it_is_put_in_the_fields_unit(duration):
    in_seconds = records.zeek(DOWNLOAD) | {"duration": duration}
    in_milliseconds = records.nfstream(DOWNLOAD) | {"bidirectional_duration_ms": duration}

    for body in (to_csv([in_seconds]), [in_seconds], to_csv([in_milliseconds])):
        assert read(body).counters.duration.tolist() == [86_412.5]
