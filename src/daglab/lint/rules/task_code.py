"""Lint rules about code that parses, but fails or receives no value when its task runs."""

from collections.abc import Iterator

from daglab.analysis.usage_models import DatabaseAccess, XComPullCall
from daglab.diagnostics.rules import RULES_BY_ID
from daglab.lint.findings import Finding, get_severity
from daglab.lint.project import Project


def find_incomplete_xcom_pulls(project: Project) -> Iterator[Finding]:
    """Report each `xcom_pull` without `task_ids`, or from another DAG without `run_id`."""
    for pull in project.list_usages(XComPullCall):
        source_dag_id = pull.arguments.get("dag_id")
        is_from_other_dag = bool(source_dag_id and pull.dags) and all(
            dag.dag_id not in (source_dag_id, None) for dag in pull.dags
        )
        if "task_ids" not in pull.arguments:
            rule = RULES_BY_ID["pull-without-task"]
            is_certain = pull.is_in_task and "include_prior_dates" not in pull.arguments
            yield Finding(
                pull.location, get_severity(is_certain), rule.id, rule.explanation, rule.fix
            )
        elif is_from_other_dag and "run_id" not in pull.arguments:
            # The id of an asset-triggered DAG run has a random suffix, so the id is unique.
            is_certain = pull.is_in_task and all(map(project.is_asset_triggered, pull.dags))
            yield Finding(
                pull.location,
                get_severity(is_certain),
                "pull-across-dags",
                f"This `xcom_pull` reads from DAG `{source_dag_id}`. "
                f"{RULES_BY_ID['pull-from-no-run'].explanation}",
                "Pass the id of the other DAG run as `run_id=`. An asset event has the id of the "
                "producer's DAG run as `source_run_id`.",
            )


def find_database_access(project: Project) -> Iterator[Finding]:
    """Report each use of an Airflow function that opens the metadata database."""
    rule = RULES_BY_ID["database-from-a-task"]
    for access in project.list_usages(DatabaseAccess):
        yield Finding(
            access.location,
            get_severity(is_certain=access.is_in_task),
            "database-access",
            f"`{access.name}` opens a database session. {rule.explanation}",
            rule.fix,
        )
