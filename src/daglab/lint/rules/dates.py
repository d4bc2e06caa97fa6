"""Lint rules about DAG run dates, whose behavior Airflow 3 changed without a parse error."""

import re
from collections.abc import Iterator

from daglab.analysis.dag_definitions import DagDefinition, ScheduleKind
from daglab.analysis.usage_models import ContextRead
from daglab.diagnostics.airflow2 import REMOVED_DATE_KEYS
from daglab.diagnostics.formatting import format_names
from daglab.diagnostics.rules.dates import ASSET_TRIGGERED_DATE_FIX
from daglab.lint.findings import Finding, Severity, get_severity
from daglab.lint.project import Project
from daglab.lint.rules.airflow2_names import list_airflow2_names
from daglab.trace_models import DATE_KEYS_PATTERN

_DATA_INTERVAL_KEYS = {"data_interval_start", "data_interval_end"}


def find_shifted_logical_dates(project: Project) -> Iterator[Finding]:
    """Report each periodic DAG whose tasks read dates that differ between Airflow 2 and 3.

    This is a warning, because the DAG may be written for Airflow 3 or run with another setting.
    """
    keys_by_dag: dict[DagDefinition, set[str]] = {}
    for context_read in project.list_usages(ContextRead):
        if (
            re.fullmatch(DATE_KEYS_PATTERN, context_read.key)
            or context_read.key in REMOVED_DATE_KEYS
        ):
            for dag in context_read.dags:
                keys_by_dag.setdefault(dag, set()).add(context_read.key)
    for dag, date_keys in keys_by_dag.items():
        shifted_keys = date_keys - {"data_interval_end"}  # the end is the same in both versions
        if not dag.schedule or dag.schedule_kind is not ScheduleKind.PERIODIC or not shifted_keys:
            continue
        cause = (
            f"The tasks of {dag.description} read {format_names(date_keys)}. With this schedule, "
            "the logical date in Airflow 3 is the time at which the DAG run is due. In Airflow 2, "
            "the logical date was one period earlier."
        )
        if date_keys & _DATA_INTERVAL_KEYS:
            cause += " The data interval is empty, because its start equals its end."
        fix = (
            "To keep the dates of Airflow 2, schedule the DAG with `CronDataIntervalTimetable` or "
            "`DeltaDataIntervalTimetable`, or enable `[scheduler] create_cron_data_intervals`."
        )
        location = dag.module.get_location(dag.schedule)
        yield Finding(location, Severity.WARNING, "moved-dates", cause, fix)


def find_missing_logical_dates(project: Project) -> Iterator[Finding]:
    """Report each read of a date value in a DAG that is scheduled only on assets."""
    for read in project.list_usages(ContextRead):
        if not re.fullmatch(DATE_KEYS_PATTERN, read.key) or read.key in project.user_macro_names:
            continue
        if dag := next(filter(project.is_asset_triggered, read.dags), None):
            yield Finding(
                read.location,
                get_severity(is_certain=read.is_in_task and not read.is_optional),
                "no-logical-date",
                f"`{read.key}` is not available, because {dag.description} is scheduled on assets. "
                "An asset-triggered DAG run has no logical date.",
                ASSET_TRIGGERED_DATE_FIX,
            )


def find_implicit_catchup(project: Project) -> Iterator[Finding]:
    """Report each periodic DAG without `catchup` in a file that uses Airflow 2 names.

    A file without such names is assumed to expect Airflow 3's default.
    """
    for dag in project.dag_definitions:
        if dag.get_argument("catchup") is not None or dag.has_unpacked_arguments:
            continue
        if dag.schedule_kind is not ScheduleKind.PERIODIC:
            continue
        if list_airflow2_names(project.analyzers[dag.module.file]):
            yield Finding(
                dag.module.get_location(dag.call),
                Severity.WARNING,
                "catchup-default",
                f"`catchup` is not set for {dag.description}. By default, Airflow 2 created a DAG "
                "run for each missed period, and Airflow 3 does not.",
                "Set `catchup=True` if every period needs a DAG run, and `catchup=False` "
                "otherwise.",
            )
