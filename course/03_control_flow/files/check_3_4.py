"""The check of exercise 3.4 writes this file, and runs it to read the sensor's settings.

The REST API does not return them, and the time between two pokes depends on the machine's load.
"""

from pathlib import Path

from airflow.sdk import dag, task

SETTING_NAMES = ("poke_interval", "mode", "timeout", "exponential_backoff")


@dag(tags=["check"])
def check_3_4_settings():
    @task
    def read():
        from airflow.dag_processing.dagbag import DagBag

        dag_bag = DagBag(Path(__file__).with_name("ex_3_4.py"))
        sensor = dag_bag.dags["receive_lorries"].get_task("all_arrived")
        settings = {name: getattr(sensor, name, None) for name in SETTING_NAMES}
        max_wait = getattr(sensor, "max_wait", None)
        return {**settings, "max_wait": max_wait.total_seconds() if max_wait else None}

    read()


check_3_4_settings()
