"""Uses of Airflow's runtime features that static analysis finds in code and in templates."""

from dataclasses import dataclass, field

from daglab.analysis.dag_definitions import DagDefinition
from daglab.trace_models import SourceLocation

XCOM_PULL_POSITIONAL_PARAMETERS = ("task_ids", "dag_id", "key")


@dataclass(kw_only=True)
class Usage:
    """One use of a runtime feature."""

    location: SourceLocation
    is_in_task: bool  # the source shows that a task executes or renders this code
    dags: list[DagDefinition] = field(default_factory=list)  # the DAGs that contain this code


@dataclass(kw_only=True)
class ContextRead(Usage):
    """A read of `key` from the task context."""

    key: str
    is_optional: bool  # a default value or a condition handles a missing key


@dataclass(kw_only=True)
class XComPullCall(Usage):
    """A call of `xcom_pull`."""

    arguments: dict[str, str | None]  # by parameter name; None unless the value is a literal


@dataclass(kw_only=True)
class DatabaseAccess(Usage):
    """A reference to `name`, an Airflow function or class that opens the metadata database."""

    name: str
