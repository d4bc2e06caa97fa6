"""Returns the time slots of `send_van` for one year, for the check of exercise 12.2.

The REST API gives a timetable's cron expression, but not its time zone, so a task evaluates it.
"""

from pathlib import Path

from airflow.sdk import dag, task


@dag(tags=["check"])
def check_12_2_slots():
    @task
    def slots():
        from airflow.dag_processing.dagbag import DagBag
        from airflow.serialization.encoders import coerce_to_core_timetable
        from airflow.timetables.base import TimeRestriction

        van_dag = DagBag(Path(__file__).with_name("ex_12_2.py")).dags["send_van"]
        timetable = coerce_to_core_timetable(van_dag.timetable)
        restriction = TimeRestriction(earliest=van_dag.start_date, latest=None, catchup=True)
        run_times, slot = [], None
        while len(run_times) < 366:
            slot = timetable.next_dagrun_info_v2(last_dagrun_info=slot, restriction=restriction)
            if slot is None:
                break
            run_times.append(slot.run_after.isoformat())
        return run_times

    slots()


check_12_2_slots()
