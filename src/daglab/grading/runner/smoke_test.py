"""A built-in exercise with a correct answer, which verifies that a stack can run a DAG."""

from daglab.checking import Lab
from daglab.course.models import Exercise

ANSWER_FILES = {
    "daglab_smoke_test.py": """\
from airflow.sdk import DAG, task

with DAG("daglab_smoke_test"):

    @task
    def double(dag_run=None):
        return 2 * dag_run.conf["number"]

    double()
"""
}


def _check_return_value(lab: Lab) -> None:
    cascade = lab.run("daglab_smoke_test", {"number": 21})
    lab.returned(cascade, "daglab_smoke_test", "double", 42)


EXERCISE = Exercise("smoke-test", "A DAG runs", _check_return_value, feeds={}, fixture_names=())
