"""Converts the dates that users pass to commands into timezone-aware datetimes."""

from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from daglab.airflow_client.client import Client
from daglab.errors import DaglabError

DateLike = str | date


def get_dag_timezone(client: Client, dag_id: str) -> tzinfo:
    """Return the time zone in which the schedule of `dag_id` is defined.

    Airflow's public API cannot be used, because it reports the default time zone for every DAG.
    """
    name_or_offset = client.get_dag_timezone(dag_id)
    if isinstance(name_or_offset, int):
        return timezone(timedelta(seconds=name_or_offset))
    return ZoneInfo(name_or_offset)


def parse_datetime(value: DateLike, default_timezone: tzinfo = UTC) -> datetime:
    """Return `value` as an aware datetime. A date without a time means the start of that day.

    `default_timezone` applies if `value` has no UTC offset.

    Raises:
        DaglabError: `value` is not in ISO 8601 format.
    """
    try:
        parsed_datetime = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise DaglabError(
            f'{value!r} is not a date. Use the format "2026-03-01" or "2026-03-01T06:00Z".'
        ) from None
    return parsed_datetime.replace(tzinfo=parsed_datetime.tzinfo or default_timezone)


def parse_range_end(value: DateLike, default_timezone: tzinfo) -> datetime:
    """Like `parse_datetime`, but a date without a time means the last second of that day."""
    parsed_datetime = parse_datetime(value, default_timezone)
    if not _is_plain_date(value):
        return parsed_datetime
    try:
        # The second is subtracted in UTC, because a daylight saving change can repeat or skip
        # the last hour of a day.
        next_midnight = (parsed_datetime + timedelta(days=1)).astimezone(UTC)
    except OverflowError:
        raise DaglabError(f"The date {value!r} is out of range. Use an earlier date.") from None
    return (next_midnight - timedelta(seconds=1)).astimezone(default_timezone)


def _is_plain_date(value: DateLike) -> bool:
    """Return True if `value` has no time of day."""
    try:
        date.fromisoformat(str(value).strip())
    except ValueError:
        return False
    return True
