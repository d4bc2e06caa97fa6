"""Detects an answer that reads its input while Airflow parses the file."""

from daglab.checking import Lab


def assert_parses_without_input(lab: Lab, dag_id: str, prefix: str) -> None:
    """Delete the objects under `prefix`, and assert that the file of `dag_id` can still be parsed.

    Without this step, such an answer fails in an empty bucket, but passes on the objects that an
    earlier attempt left.
    """
    lab.plant(prefix)
    lab.require(
        lab.is_parseable(dag_id),
        f"Airflow cannot parse the file when the bucket has no objects under `{prefix}`. Read the "
        "input inside a task, not at parse time.",
    )
