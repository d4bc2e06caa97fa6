"""The log of a task that runs in an external Python, on the live stack."""

import daglab

DAG_SOURCE = """
import os
import sys

from airflow.sdk import dag, task


@dag
def external_python_logs():
    @task.external_python(python=os.environ["SHOP_PYTHON"])
    def fails():
        import shop_money

        print("before")
        shop_money.parse("free")

    @task.external_python(python=sys.executable, expect_airflow=False)
    def fails_beside_airflow():
        print("before")
        raise KeyError("price")

    fails()
    fails_beside_airflow()


external_python_logs()
"""


def test_external_python_failure(dag_directory, read_output):
    dag_directory.save_file("external_python_logs.py", DAG_SOURCE)
    result = daglab.run("external_python_logs")
    log, log_with_airflow = result.task("fails").log, result.task("fails_beside_airflow").log
    daglab.remove("external_python_logs.py")
    assert str(log.failure) == "ValueError: 'free' is not a price"
    assert log.printed == ["before"]
    assert log.stderr == []
    assert "No module named 'pendulum'" in log.text  # Airflow's probe, which lesson 05 mentions
    assert log_with_airflow.printed == ["before"]
    assert str(log_with_airflow.failure) == "KeyError: 'price'"
    assert "script.py" not in read_output()
