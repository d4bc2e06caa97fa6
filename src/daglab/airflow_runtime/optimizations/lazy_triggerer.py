"""Starts Airflow's triggerer only when a trigger exists, so that it uses no memory until then."""

from contextlib import closing
from math import inf

from daglab.airflow_runtime.shared_state import SharedState
from daglab.polling import poll


def wait_for_first_trigger(state: SharedState) -> None:
    """Block until the trigger table has a row."""
    with closing(state.connect_to_database()) as database:
        for _ in poll(inf):
            if database.execute("SELECT 1 FROM trigger LIMIT 1").fetchall():
                break
