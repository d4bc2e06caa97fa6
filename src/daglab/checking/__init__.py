"""Checks answers to exercises. A lesson's checks.py imports its API from this package."""

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.client import Json
from daglab.airflow_client.dags import Dag
from daglab.airflow_client.runs import Run, TaskRun
from daglab.checking.check_result import NotYet
from daglab.checking.comparison import same
from daglab.checking.lab import Lab
from daglab.course.models import Hidden, Lesson

__all__ = ["Cascade", "Dag", "Hidden", "Json", "Lab", "Lesson", "NotYet", "Run", "TaskRun", "same"]
