"""Generates the producer DAGs that emit asset events for an exercise's `feeds`.

An event posted through the REST API has no source task instance. An event from these DAGs has one.
"""

from daglab.course.models import Exercise

_FILE_HEADER = '''"""The check of exercise {id} generates this file to emit asset events."""

from airflow.sdk import Asset, Metadata, dag, task


def create_producer_dag(dag_id, asset):
    @task(outlets=[asset])
    def emit(dag_run=None):
        yield Metadata(asset, dag_run.conf.get("extra", {{}}))
        return dag_run.conf.get("value")

    @dag(dag_id=dag_id, tags=["check"])
    def producer():
        emit()

    producer()

'''


def get_file_name(exercise: Exercise) -> str:
    """Return the name in dags/ of the file that defines the producer DAGs of `exercise`."""
    return f"check_{exercise.id.replace('.', '_')}.py"


def get_dag_id(exercise: Exercise, asset_name: str) -> str:
    """Return the id of the DAG that emits events for `asset_name` in `exercise`."""
    return f"{get_file_name(exercise).removesuffix('.py')}_{asset_name}"


def generate_source(exercise: Exercise) -> str:
    """Return the source of a DAG file with one producer DAG for each of `exercise.feeds`."""
    call_lines = [
        f"\ncreate_producer_dag({get_dag_id(exercise, name)!r}, Asset(name={name!r}, uri={uri!r}))"
        for name, uri in exercise.feeds.items()
    ]
    return _FILE_HEADER.format(id=exercise.id) + "".join(call_lines) + "\n"
