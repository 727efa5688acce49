from datetime import UTC, datetime

import pytest

from router.pipeline.read.dates import times

AFTERNOON = datetime(2024, 3, 25, 14, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "written",
    [
        "Mon, 25 Mar 2024 15:30:00 +0100 (CET)",
        "2024-03-25T14:30:00Z",
        "2024/3/25 14:30",
        "25-MAR-2024 14:30:00.79RM",
        "March 25, 2024 2:30 PM",
        "25.03.2024 14:30",
        "3/25/24 2:30 PM",
        "1711377000",
        "1711377000000",
        "45376.604166667",
    ],
)
def test_a_date_is_read_however_it_is_written(written):
    assert times([written]) == [pytest.approx(AFTERNOON, abs=1)]


@pytest.mark.parametrize(
    "written", ["", "soon", "1 Jan 1970 00:00:00 +0000", "2999-01-01", "2024-02-31", "01/02/2024"]
)
def test_a_missing_absurd_or_ambiguous_date_is_none(written):
    assert times([written]) == [None]


def test_other_dates_settle_the_order_of_day_and_month():
    assert times(["01/02/2024", "25/02/2024"])[0] == times(["2024-02-01"])[0]
    assert times(["01/02/2024", "02/25/2024"])[0] == times(["2024-01-02"])[0]
    assert times(["01/02/2024", "02/25/2024", "25/02/2024"])[0] is None
