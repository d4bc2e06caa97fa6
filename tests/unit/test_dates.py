"""Parsing the dates that users pass to commands."""

from datetime import UTC, date, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from daglab.airflow_client.dates import parse_datetime, parse_range_end
from daglab.errors import DaglabError

TIMEZONES = st.sampled_from(["Asia/Tokyo", "America/Lima", "Europe/Berlin", "America/Santiago"])


@given(st.dates(date(2020, 1, 1), date(2030, 1, 1)), TIMEZONES)
@example(date(2025, 4, 5), "America/Santiago")  # The last hour of this day occurs twice.
@example(date(2025, 9, 7), "America/Santiago")  # This day has no midnight.
def test_plain_date_covers_local_day(day, timezone_name):
    timezone = ZoneInfo(timezone_name)
    day_start = parse_datetime(day, timezone).astimezone(UTC)
    day_end = parse_range_end(str(day), timezone).astimezone(UTC)
    one_second = timedelta(seconds=1)
    local_days = [
        instant.astimezone(timezone).date()
        for instant in (day_start - one_second, day_start, day_end, day_end + one_second)
    ]
    assert local_days == [day - timedelta(days=1), day, day, day + timedelta(days=1)]


def test_explicit_offset_is_kept():
    range_end = parse_range_end("2025-03-01T06:00Z", ZoneInfo("Asia/Tokyo"))
    assert range_end.isoformat() == "2025-03-01T06:00:00+00:00"


@pytest.mark.parametrize("value", ["March", "2025-02-30", "", None, "9999-12-31"])
def test_invalid_date(value):
    with pytest.raises(DaglabError):
        parse_range_end(value, UTC)
