"""Reads a DAG's time zone from its serialized form. Airflow's REST API can report UTC instead."""

from typing import Any


def get_schedule_timezone(serialized_dag: dict[str, Any]) -> str | int:
    """Return the time zone of the timetable in `serialized_dag`, or else the DAG's time zone.

    The result is an IANA name, or a fixed offset from UTC in seconds.
    """
    dag_data = serialized_dag["dag"]
    timetable = dag_data.get("timetable")
    while isinstance(timetable, dict):
        arguments = timetable.get("__var", {})
        if "timezone" in arguments:
            return arguments["timezone"]
        timetable = arguments.get("timetable")  # AssetOrTimeSchedule wraps a time-based timetable
    return dag_data["timezone"]
