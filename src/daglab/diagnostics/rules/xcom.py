"""Rules about an XCom pull that returned no value, or a value of an unexpected shape."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from daglab.airflow_client.runs import Run, TaskRun
from daglab.airflow_client.task_states import describe_task_state
from daglab.diagnostics.context import UNSUCCESSFUL_STATES, TaskContext
from daglab.diagnostics.formatting import MAX_LISTED_NAMES, format_names
from daglab.diagnostics.models import Match, RuleGroup
from daglab.trace_models import XComPull

XCOM_RULES = RuleGroup[TaskContext]("A task receives no XCom, or an unexpected one")

RETURN_VALUE_KEY = "return_value"
_SKIP_DECISION_KEY = "skipmixin_key"  # Airflow's own XCom on a branch or short-circuit task


@dataclass(frozen=True)
class _EmptyPull:
    """A pull that returned nothing, and one of the tasks that it pulled from."""

    pull: XComPull
    source_run: Run
    source_task_id: str
    source_instances: list[TaskRun]

    @property
    def source_keys(self) -> set[str]:
        """The XCom keys that the instances of the source task have now."""
        return {key for instance in self.source_instances for key in instance.xcom_keys}

    @property
    def pushed_keys(self) -> set[str]:
        """`source_keys` without Airflow's internal key."""
        return self.source_keys - {_SKIP_DECISION_KEY}


def _get_source_run(context: TaskContext, pull: XComPull) -> Run:
    """Return the DAG run that `pull` read from. That DAG run may not exist."""
    run = context.run
    dag_id = pull.dag_id or run.dag_id
    run_id = pull.run_id or run.id
    if (dag_id, run_id) == (run.dag_id, run.id):
        return run
    return Run(run.client, dag_id, run_id, context.run_context.cascade.dags)


def _iter_empty_pulls(context: TaskContext) -> Iterator[tuple[XComPull, Run]]:
    """Yield each pull that returned nothing, with the DAG run that it read from.

    A pull is omitted if it returned its `default`, or if an identical pull returned a value.
    """
    pulls = context.record.xcom_pulls
    nonempty_pull_arguments = [
        (pull.task_ids, pull.key, pull.dag_id) for pull in pulls if not pull.is_empty
    ]
    for pull in pulls:
        pull_arguments = (pull.task_ids, pull.key, pull.dag_id)
        if pull.is_empty and not pull.is_default and pull_arguments not in nonempty_pull_arguments:
            yield pull, _get_source_run(context, pull)


def _iter_empty_pulls_by_source(context: TaskContext) -> Iterator[_EmptyPull]:
    """Yield each empty pull from an existing DAG run, once for each of its `task_ids`."""
    for pull, run in _iter_empty_pulls(context):
        if not run.exists:
            continue
        for task_id in pull.task_ids or ():
            instances = [instance for instance in run.tasks if instance.id == task_id]
            yield _EmptyPull(pull, run, task_id, instances)


def _is_missing_dependency(context: TaskContext, empty_pull: _EmptyPull) -> bool:
    """Return True if the source task is in the same DAG run and not upstream of the task."""
    if empty_pull.source_run is not context.run:
        return False
    return empty_pull.source_task_id not in context.dag.get_upstream_task_ids(context.task_id)


@XCOM_RULES.register(
    "pull-from-no-run",
    symptom="`xcom_pull(dag_id=...)` returns `None`.",
    explanation="Without `run_id`, `xcom_pull` looks in the other DAG for a DAG run with the same "
    "run id as the current one. If that DAG run does not exist, `xcom_pull` returns `None`, even "
    "with `include_prior_dates`.",
    fix="Read the stored data directly, or pull through the asset event that triggered this DAG "
    "run: `event.source_task_instance.xcom_pull()`.",
    lesson=9,
)
def find_pulls_from_missing_runs(context: TaskContext) -> Iterator[Match]:
    """Match each empty pull from a DAG or a DAG run that does not exist."""
    for pull, run in _iter_empty_pulls(context):
        if run.exists:
            continue
        observation = f"Task `{context.task_id}` pulled an XCom from DAG `{run.dag_id}`"
        if not run.dag:
            yield Match(f"{observation}, which does not exist.", pull.location, explanation="")
        elif pull.run_id:
            observation += ", which has no DAG run with the given `run_id`."
            yield Match(observation, pull.location, explanation="")
        else:
            yield Match(f"{observation}, and received `None`.", pull.location)


@XCOM_RULES.register(
    "pull-from-no-task",
    symptom="`xcom_pull(task_ids=...)` returns `None`, and the DAG has no task with that id.",
    explanation="`xcom_pull` raises no error for an unknown task id.",
    fix="Use the task id that the graph shows. Inside a task group, the id is `group.task`.",
    lesson=2,
)
def find_pulls_from_unknown_tasks(context: TaskContext) -> Iterator[Match]:
    """Match each task id in a pull that the source DAG does not have."""
    for pull in context.record.xcom_pulls:
        if pull.is_default or pull.include_prior_dates:
            continue
        if not (dag := _get_source_run(context, pull).dag):
            continue
        known_ids = list(dag.tasks)
        for task_id in pull.task_ids or ():
            if task_id in known_ids:
                continue
            suggested_ids = (
                [known_id for known_id in known_ids if known_id.endswith(f".{task_id}")]
                or get_close_matches(task_id, known_ids)
                or known_ids[:MAX_LISTED_NAMES]
            )
            yield Match(
                f"Task `{context.task_id}` pulled an XCom from `{task_id}` and received `None`, "
                f"because DAG `{dag.id}` has no task with that id. The task ids of the DAG include "
                f"{format_names(suggested_ids)}.",
                pull.location or context.run_context.module.find_unique_line(f"'{task_id}'"),
            )


@XCOM_RULES.register(
    "pull-without-task",
    symptom="`xcom_pull(key=...)` returns `None`, although another task pushed that XCom key.",
    explanation="Without `task_ids`, `xcom_pull` reads only the XComs of the current task. In "
    "Airflow 2, it read the XComs of every task.",
    fix="Pass the id of the task that pushes the value as `task_ids=`.",
    lesson=2,
)
def find_pulls_without_task_ids(context: TaskContext) -> Iterator[Match]:
    """Match an empty pull without `task_ids` for a key that another task pushed."""
    for pull, run in _iter_empty_pulls(context):
        if pull.task_ids is not None or run is not context.run:
            continue
        source_ids = {instance.id for instance in run.tasks if pull.key in instance.xcom_keys}
        source_ids.discard(context.task_id)
        if source_ids:
            yield Match(
                f"Task `{context.task_id}` received `None` for the XCom key `{pull.key}`, which "
                f"was pushed by {format_names(source_ids)}.",
                pull.location,
            )


@XCOM_RULES.register(
    "pull-too-early",
    symptom="`xcom_pull` returns `None`, although the other task returns a value.",
    explanation="`xcom_pull` does not create a dependency, so a task can run before the task that "
    "it pulls from.",
    fix="Set the dependency with `>>`, or pass the upstream task's `XComArg` as an argument.",
    lesson=2,
)
def find_pulls_without_dependency(context: TaskContext) -> Iterator[Match]:
    """Match an empty pull from a task that is not upstream and that pushed the key later."""
    for empty_pull in _iter_empty_pulls_by_source(context):
        pull, source_id = empty_pull.pull, empty_pull.source_task_id
        if pull.key not in empty_pull.source_keys or pull.has_map_indexes:
            continue
        if source_id != context.task_id and _is_missing_dependency(context, empty_pull):
            yield Match(
                f"Task `{context.task_id}` received `None` for the XCom `{pull.key}` of task "
                f"`{source_id}`, which is not upstream of `{context.task_id}`.",
                pull.location,
                fix=f"Make `{source_id}` upstream of `{context.task_id}` with `>>`, or pass the "
                f"`XComArg` of `{source_id}` as an argument.",
            )


@XCOM_RULES.register(
    "pull-of-another-key",
    symptom='A task receives `None` or `XComNotFound` for `result["key"]` or `xcom_pull(key=...)`.',
    explanation="The source task did not push the requested XCom key. A returned dict is one XCom, "
    "unless the task has `multiple_outputs=True`.",
    fix="Use an XCom key that the other task pushes. Without `key`, `xcom_pull` reads "
    "`return_value`.",
    lesson=2,
)
def find_pulls_of_missing_keys(context: TaskContext) -> Iterator[Match]:
    """Match an empty pull from a successful task that pushed only other XCom keys."""
    for empty_pull in _iter_empty_pulls_by_source(context):
        pull, pushed_keys = empty_pull.pull, empty_pull.pushed_keys
        if not pushed_keys or pull.key in pushed_keys or pull.has_default:
            continue
        source_instance = empty_pull.source_instances[0]
        if source_instance.state != "success":
            continue
        explanation, fix = "", None
        has_only_return_value = pushed_keys == {RETURN_VALUE_KEY}
        if (
            has_only_return_value
            and isinstance(source_instance.value, dict)
            and pull.key in source_instance.value
        ):
            explanation = (
                "A returned dict is one XCom, unless the task has `multiple_outputs=True`."
            )
            fix = (
                f"Set `multiple_outputs=True` on task `{source_instance.id}`, or pass the whole "
                "dict and read the key inside the downstream task."
            )
        yield Match(
            f"Task `{context.task_id}` pulled the XCom key `{pull.key}` from task "
            f"`{source_instance.id}`, which pushed only {format_names(pushed_keys)}.",
            pull.location or context.run_context.module.find_unique_line(f'["{pull.key}"]'),
            explanation,
            fix,
        )


def _explain_missing_xcoms(context: TaskContext, empty_pull: _EmptyPull) -> str | None:
    """Return why the source task has no XComs, or None if the source task has not finished."""
    source_instance = empty_pull.source_instances[0]
    if source_instance.state in UNSUCCESSFUL_STATES:
        return f"Task `{source_instance.id}` {describe_task_state(source_instance.state)}."
    if source_instance.state != "success":
        return None
    if empty_pull.source_run is context.run:
        parsed_task = context.run_context.dag_record.tasks.get(source_instance.id)
        if parsed_task and not parsed_task.do_xcom_push:
            return f"Task `{source_instance.id}` has `do_xcom_push=False`."
    if empty_pull.pull.key != RETURN_VALUE_KEY and source_instance.tries > 1:
        return (
            f"Task `{source_instance.id}` pushed no XCom in its last try. A retry deletes the "
            "XComs of the previous try."
        )
    return f"Task `{source_instance.id}` succeeded, but pushed no XCom."


@XCOM_RULES.register(
    "pull-of-nothing",
    symptom="A task receives `None` from another task.",
    explanation="The source task has no XCom, because it pushed no XCom, has `do_xcom_push=False`, "
    "or did not succeed.",
    lesson=2,
)
def find_pulls_from_tasks_without_xcoms(context: TaskContext) -> Iterator[Match]:
    """Match an empty pull from a finished task that has no XComs."""
    for empty_pull in _iter_empty_pulls_by_source(context):
        pull = empty_pull.pull
        if not empty_pull.source_instances or empty_pull.pushed_keys or pull.has_default:
            continue
        if explanation := _explain_missing_xcoms(context, empty_pull):
            xcom_text = "return value" if pull.key == RETURN_VALUE_KEY else f"XCom `{pull.key}`"
            yield Match(
                f"Task `{context.task_id}` received `None` for the {xcom_text} of task "
                f"`{empty_pull.source_task_id}`.",
                explanation=explanation,
            )


@XCOM_RULES.register(
    "pull-of-another-index",
    symptom="`xcom_pull(map_indexes=...)` returns `None`.",
    explanation="No task instance with the requested map index pushed the requested XCom key.",
    lesson=4,
)
def find_pulls_of_missing_map_indexes(context: TaskContext) -> Iterator[Match]:
    """Match an empty pull with `map_indexes` for a key that other task instances have."""
    for empty_pull in _iter_empty_pulls_by_source(context):
        pull = empty_pull.pull
        if not pull.has_map_indexes or pull.is_for_argument:
            continue
        instance_labels = [
            instance.label
            for instance in empty_pull.source_instances
            if pull.key in instance.xcom_keys
        ]
        if instance_labels and not _is_missing_dependency(context, empty_pull):
            yield Match(
                f"Task `{context.task_id}` received `None` from task "
                f"`{empty_pull.source_task_id}`, which has the XCom `{pull.key}` only in "
                f"{format_names(instance_labels)}."
            )


@XCOM_RULES.register(
    "default-ignored",
    symptom="`xcom_pull(default=...)` returns `None`.",
    explanation="Without `map_indexes`, `xcom_pull` can return `None` instead of the value of "
    "`default`.",
    fix="Test the result for `None`, or pass `map_indexes=-1`.",
    lesson=2,
)
def find_ignored_pull_defaults(context: TaskContext) -> Iterator[Match]:
    """Match a pull with a `default` that returned None for a missing XCom key."""
    for empty_pull in _iter_empty_pulls_by_source(context):
        pull = empty_pull.pull
        is_key_missing = pull.key not in empty_pull.source_keys
        if empty_pull.source_instances and pull.has_default and is_key_missing:
            yield Match(
                f"Task `{empty_pull.source_task_id}` has no XCom `{pull.key}`, and this "
                "`xcom_pull` returned `None`.",
                pull.location,
            )


@XCOM_RULES.register(
    "pull-grows",
    symptom="`xcom_pull` first returns one value, and later a list that grows.",
    explanation="With `include_prior_dates=True`, the result includes the values of earlier DAG "
    "runs, so the list grows with each DAG run.",
    lesson=7,
)
def find_accumulating_pulls(context: TaskContext) -> Iterator[Match]:
    """Match a pull from one unmapped task that is a list only because of earlier DAG runs."""
    for pull in context.record.xcom_pulls:
        if not pull.include_prior_dates or not pull.is_list or pull.is_empty:
            continue
        source_ids = pull.task_ids or [context.task_id]
        if len(source_ids) != 1:
            continue
        source_run = _get_source_run(context, pull)
        instances = [instance for instance in source_run.tasks if instance.id == source_ids[0]]
        if len(instances) != 1:
            continue
        if not isinstance(instances[0].xcom(pull.key or RETURN_VALUE_KEY), list):
            yield Match(f"`xcom_pull` returned a list in task `{context.task_id}`.")


@XCOM_RULES.register(
    "mapped-shape",
    symptom="`xcom_pull` from a mapped task sometimes does not return a list.",
    explanation="`xcom_pull` returns a single value if a mapped task has one result, and a list if "
    "the task has several results. An `XComArg` that is passed as an argument always resolves to a "
    "sequence.",
    lesson=4,
)
def find_scalar_pulls_from_mapped_tasks(context: TaskContext) -> Iterator[Match]:
    """Match a pull from a mapped task that returned one value and not a list."""
    for pull in context.record.xcom_pulls:
        if pull.is_empty or pull.is_list or pull.has_map_indexes or pull.dag_id:
            continue
        source_task = context.dag.tasks.get(pull.task_ids[0]) if pull.task_ids else None
        if source_task and source_task.is_mapped:
            yield Match(
                f"Task `{context.task_id}` received a single value from the mapped task "
                f"`{source_task.id}`."
            )
