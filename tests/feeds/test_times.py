import numpy as np
import pyarrow as pa
import pytest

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
