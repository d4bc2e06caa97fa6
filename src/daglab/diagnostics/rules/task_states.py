"""Rules about tasks that did not run, and about unexpected DAG run states."""

import re
from collections.abc import Iterator

from daglab.airflow_client.blocking_reasons import BlockingKind
from daglab.airflow_client.task_states import describe_task_state
from daglab.diagnostics.context import UNSUCCESSFUL_STATES, RunContext
from daglab.diagnostics.formatting import format_names
from daglab.diagnostics.models import Match, RuleGroup
from daglab.formatting import format_utc_minute, truncate_text

TASK_STATE_RULES = RuleGroup[RunContext](
    "A task does not run, or a DAG run has an unexpected state"
)

MAX_LEAF_TASKS = 4
MAX_SELF_SKIPPED_TASKS = 3
MAX_SKIP_REASON_CHARACTERS = 200

# Each value completes the sentence "The trigger rule X requires that ...".
_TRIGGER_RULE_REQUIREMENTS = {
    "all_success": "all upstream tasks succeed",
    "all_failed": "all upstream tasks fail",
    "all_skipped": "all upstream tasks are skipped",
    "one_success": "at least one upstream task succeeds",
    "one_failed": "at least one upstream task fails",
    "one_done": "at least one upstream task succeeds or fails",
    "none_failed": "no upstream task fails",
    "none_skipped": "no upstream task is skipped",
    "none_failed_min_one_success": "no upstream task fails, and at least one succeeds",
    "all_done_min_one_success": "no upstream task is skipped, and at least one succeeds",
    "all_done_setup_success": "at least one upstream setup task succeeds",
}
_RULES_UNMET_BY_SUCCESS = ("all_failed", "one_failed", "all_skipped")


def _list_unexecuted_task_ids(context: RunContext) -> list[str]:
    """Return the tasks whose instances all finished without starting a process."""
    task_ids = []
    for task_id in context.dag.tasks:
        instances = context.get_instances(task_id)
        if instances and all(
            instance.state in ("skipped", "upstream_failed") and not instance.has_started
            for instance in instances
        ):
            task_ids.append(task_id)
    return task_ids


def _find_skipping_task_id(context: RunContext, task_id: str) -> str | None:
    """Return the branch or short-circuit task whose skip decision XCom covers `task_id`."""
    if context.get_states(task_id) != {"skipped"}:
        return None
    ancestor_ids = context.dag.get_upstream_task_ids(task_id)
    for ancestor_id in sorted(ancestor_ids):
        if not (instances := context.get_instances(ancestor_id)):
            continue
        skip_decision = instances[0].skip_decision
        if task_id in skip_decision.get("skipped", ()):
            return ancestor_id
        is_direct_upstream = ancestor_id in context.dag.tasks[task_id].upstream
        if "followed" in skip_decision and is_direct_upstream:
            is_followed = not {task_id, *ancestor_ids}.isdisjoint(skip_decision["followed"])
            if not is_followed:
                return ancestor_id
    return None


def _group_by_skipping_task(context: RunContext) -> dict[str, list[str]]:
    """Return the skipped task ids, by the branch or short-circuit task that skipped them."""
    skipped_ids_by_task: dict[str, list[str]] = {}
    for task_id in _list_unexecuted_task_ids(context):
        if skipping_task_id := _find_skipping_task_id(context, task_id):
            skipped_ids_by_task.setdefault(skipping_task_id, []).append(task_id)
    return skipped_ids_by_task


def _get_followed_task_ids(context: RunContext, branch_id: str) -> set[str]:
    """Return the ids that the branch task `branch_id` selected."""
    return set(context.get_instances(branch_id)[0].skip_decision.get("followed") or ())


@TASK_STATE_RULES.register(
    "skipped-by-choice",
    symptom="Tasks downstream of a branch or short-circuit task are skipped, regardless of their "
    "trigger rule.",
    explanation="A branch task skips the direct downstream tasks that it does not select. A "
    "short-circuit task that returns a false value skips its downstream tasks.",
    lesson=3,
)
def find_explicitly_skipped_tasks(context: RunContext) -> Iterator[Match]:
    """Match each branch or short-circuit task that skipped other tasks."""
    tasks = context.dag.tasks
    for skipping_id, skipped_ids in _group_by_skipping_task(context).items():
        parsed_task = context.dag_record.tasks[skipping_id]
        if parsed_task.is_short_circuit:
            decision_text = (
                f"The short-circuit task `{skipping_id}` returned a false or empty value"
            )
        elif parsed_task.is_branch:
            followed_ids = _get_followed_task_ids(context, skipping_id)
            selection = format_names(followed_ids) if followed_ids else "no task"
            decision_text = f"The branch task `{skipping_id}` selected {selection}"
        else:
            decision_text = f"Task `{skipping_id}` requested that its downstream tasks be skipped"
        overridden_ids = [
            task_id for task_id in skipped_ids if tasks[task_id].trigger_rule != "all_success"
        ]
        explanation = ""
        if overridden_ids:
            explanation = f"This overrides the trigger rule of {format_names(overridden_ids)}."
        has_indirect_override = any(
            skipping_id not in tasks[task_id].upstream for task_id in overridden_ids
        )
        if parsed_task.is_short_circuit and has_indirect_override:
            explanation += (
                f" If `{skipping_id}` has `ignore_downstream_trigger_rules=False`, it skips only "
                "its direct downstream tasks."
            )
        observation = f"{decision_text}, so Airflow skipped {format_names(skipped_ids)}."
        yield Match(observation, explanation=explanation)


def _list_tasks_blocked_by_upstream(context: RunContext) -> list[str]:
    """Return the unexecuted tasks that no branch, short circuit or DAG run timeout skipped."""
    if context.run.state == "failed" and context.dag.has_timeout:
        return []
    explicitly_skipped_ids = {
        task_id for task_ids in _group_by_skipping_task(context).values() for task_id in task_ids
    }
    return [
        task_id
        for task_id in _list_unexecuted_task_ids(context)
        if task_id not in explicitly_skipped_ids and context.dag.tasks[task_id].upstream
    ]


def _is_skipped_join(context: RunContext, task_id: str) -> bool:
    """Return True if `task_id` was skipped only because it joins branches of one branch task."""
    dag = context.dag
    task = dag.tasks[task_id]
    upstream_states = {
        state for upstream_id in task.upstream for state in context.get_states(upstream_id)
    }
    if task.trigger_rule != "all_success" or upstream_states != {"success", "skipped"}:
        return False
    ancestor_ids = set(dag.get_upstream_task_ids(task_id))
    return any(
        ancestor_ids.intersection(skipped_ids)
        and ancestor_ids.intersection(_get_followed_task_ids(context, branch_id))
        for branch_id, skipped_ids in _group_by_skipping_task(context).items()
    )


def _describe_upstream_states(context: RunContext, task_id: str) -> str:
    """Return the final states of the direct upstream tasks of `task_id`, or "" if none has one."""
    ids_by_state: dict[str, list[str]] = {}
    for upstream_id in context.dag.tasks[task_id].upstream:
        instances = context.get_instances(upstream_id)
        if context.dag.tasks[upstream_id].operator == "LoopGateOperator":
            instances = instances[-1:]  # only the last iteration affects downstream tasks
        for state in sorted({instance.state for instance in instances}):
            if state == "success" or state in UNSUCCESSFUL_STATES:
                ids_by_state.setdefault(state, []).append(upstream_id)
    descriptions = []
    for state, task_ids in ids_by_state.items():
        subject = format_names(task_ids)
        if len(task_ids) > 1:  # the state phrases need a singular subject
            subject = f"each of {subject}"
        descriptions.append(f"{subject} {describe_task_state(state)}")
    return "; ".join(descriptions)


@TASK_STATE_RULES.register(
    "join-skipped",
    symptom="The task that joins the branches of a branch task is always skipped.",
    explanation="The default trigger rule, `all_success`, requires that every branch succeeds.",
    fix='To run the task after any branch, set `trigger_rule="none_failed_min_one_success"` on it.',
    lesson=3,
)
def find_skipped_join_tasks(context: RunContext) -> Iterator[Match]:
    """Match each `all_success` task that joins a selected branch and a skipped branch."""
    for task_id in _list_tasks_blocked_by_upstream(context):
        if _is_skipped_join(context, task_id):
            upstream_states = _describe_upstream_states(context, task_id)
            yield Match(f"Task `{task_id}` was skipped. Upstream, {upstream_states}.")


def _explain_unmet_condition(context: RunContext, task_id: str) -> str | None:
    """Return why the upstream states prevented `task_id` from running, or None if unproven."""
    task = context.dag.tasks[task_id]
    is_upstream_successful = all(
        context.get_states(upstream_id) == {"success"} for upstream_id in task.upstream
    )
    if is_upstream_successful and task.trigger_rule not in _RULES_UNMET_BY_SUCCESS:
        if task.is_mapped and any(
            context.get_instances(upstream_id)[0].value in ([], {}) for upstream_id in task.upstream
        ):
            return "Airflow skips a task that is mapped over an empty list or dict."
        return None
    if requirement := _TRIGGER_RULE_REQUIREMENTS.get(task.trigger_rule):
        return f"The trigger rule `{task.trigger_rule}` requires that {requirement}."
    return None


@TASK_STATE_RULES.register(
    "rule-not-met",
    symptom="A task is in the state `skipped` or `upstream_failed`.",
    explanation="The states of the upstream tasks do not meet the task's trigger rule, or the task "
    "is mapped over an empty list or dict.",
    lesson=3,
)
def find_unmet_trigger_rules(context: RunContext) -> Iterator[Match]:
    """Match the tasks that their upstream states blocked, with one match for each reason."""
    ids_by_reason: dict[tuple[str, str], list[str]] = {}
    for task_id in _list_tasks_blocked_by_upstream(context):
        if _is_skipped_join(context, task_id):
            continue
        explanation = _explain_unmet_condition(context, task_id)
        if explanation and (upstream_states := _describe_upstream_states(context, task_id)):
            ids_by_reason.setdefault((upstream_states, explanation), []).append(task_id)
    for (upstream_states, explanation), task_ids in ids_by_reason.items():
        observation = f"{format_names(task_ids)} did not run. Upstream, {upstream_states}."
        yield Match(observation, explanation=explanation)


def _describe_leaf_task(context: RunContext, task_id: str) -> str:
    """Return a sentence with the state and the relevant setting of the leaf task `task_id`."""
    states_text = " and ".join(f"`{state}`" for state in sorted(context.get_states(task_id)))
    if context.dag_record.tasks[task_id].on_failure_fail_dagrun:
        setting_text = "is a teardown task with `on_failure_fail_dagrun=True`"
    else:
        setting_text = f"has the trigger rule `{context.dag.tasks[task_id].trigger_rule}`"
    return f"The leaf task `{task_id}` {setting_text}, and its state is {states_text}."


@TASK_STATE_RULES.register(
    "green-with-a-failure",
    symptom="A DAG run is in the state `success`, although one of its tasks failed.",
    explanation="The state of a DAG run depends only on its leaf tasks. By default, teardown tasks "
    "are ignored.",
    lesson=3,
)
def find_successful_runs_with_failed_tasks(context: RunContext) -> Iterator[Match]:
    """Match a successful DAG run that has a failed task, and describe its leaf tasks."""
    dag = context.dag
    failed_task_ids = [task_id for task_id in dag.tasks if "failed" in context.get_states(task_id)]
    if not failed_task_ids or context.run.state != "success":
        return
    ignored_teardown_ids = {
        task_id
        for task_id, task in context.dag_record.tasks.items()
        if task.is_teardown and not task.on_failure_fail_dagrun
    }
    relevant_task_ids = dag.tasks.keys() - ignored_teardown_ids
    leaf_task_ids = [
        task.id
        for task in dag.tasks.values()
        if task.id in relevant_task_ids and relevant_task_ids.isdisjoint(task.downstream)
    ]
    sentences = [
        f"The DAG run of `{dag.id}` succeeded, although {format_names(failed_task_ids)} failed."
    ]
    sentences += (
        _describe_leaf_task(context, task_id) for task_id in leaf_task_ids[:MAX_LEAF_TASKS]
    )
    yield Match(" ".join(sentences))


@TASK_STATE_RULES.register(
    "skipped-itself",
    symptom="A command or a sensor is skipped, and no branch task skipped it.",
    explanation="The operator skipped its own task, for example because of exit code 99 or "
    "`soft_fail=True`. The task log states the reason.",
    lesson=3,
)
def find_self_skipped_tasks(context: RunContext) -> Iterator[Match]:
    """Match the task instances that started and then logged a reason for being skipped."""
    if "AirflowSkipException" in context.module.text:  # the DAG author wrote the reason
        return
    skipped_instances = [
        instance
        for instance in context.run.tasks
        if instance.state == "skipped" and instance.has_started
    ]
    for instance in skipped_instances[:MAX_SELF_SKIPPED_TASKS]:
        if reason := instance.log.skip_reason:
            # Remove the measured duration, so that stored notebook outputs are reproducible.
            reason = truncate_text(reason, MAX_SKIP_REASON_CHARACTERS)
            reason = re.sub(r"run duration of [\d.]+ seconds", "run duration", reason)
            yield Match(
                f"Task `{instance.id}` started and was then skipped.",
                explanation=f"Its log says: {reason}",
            )


@TASK_STATE_RULES.register(
    "red-without-a-failure",
    symptom="A DAG run is in the state `failed`, although none of its tasks failed.",
    explanation="The DAG has a `dagrun_timeout`. When that timeout expires, Airflow fails the DAG "
    "run and skips its unfinished tasks.",
    lesson=3,
)
def find_timed_out_runs(context: RunContext) -> Iterator[Match]:
    """Match a failed DAG run that has no failed task, if its DAG has a `dagrun_timeout`."""
    has_failed_task = not {"failed", "upstream_failed"}.isdisjoint(context.run.states.values())
    if context.run.state == "failed" and context.dag.has_timeout and not has_failed_task:
        yield Match(f"The DAG run of `{context.dag.id}` failed, although no task failed.")


@TASK_STATE_RULES.register(
    "no-tasks",
    symptom="A DAG run succeeds immediately, and shows no tasks.",
    explanation="A DAG run without task instances always succeeds.",
    fix="Call each `@task` function, and create each operator, inside the DAG body.",
    lesson=1,
)
def find_empty_dags(context: RunContext) -> Iterator[Match]:
    """Match a DAG that has no tasks."""
    if not context.dag.tasks:
        yield Match(f"DAG `{context.dag.id}` has no tasks.")


@TASK_STATE_RULES.register(
    "outside-the-dates",
    symptom="A DAG run succeeds immediately, and some or all tasks of the DAG are missing from the "
    "DAG run.",
    explanation="Airflow creates a task instance only if the logical date is between the task's "
    "`start_date` and `end_date`. A DAG run without task instances always succeeds.",
    fix="Trigger the DAG run with a logical date in that range, or change `start_date` or "
    "`end_date`.",
    lesson=1,
)
def find_tasks_outside_date_range(context: RunContext) -> Iterator[Match]:
    """Match the tasks with no task instance because of their `start_date` or `end_date`."""
    if not (logical_date := context.run.logical_date):
        return
    task_ids_by_bound: dict[str, list[str]] = {}
    for task in context.dag.tasks.values():
        if context.get_instances(task.id):
            continue
        if task.start_date and logical_date < task.start_date:
            bound_text = f"before the `start_date` ({format_utc_minute(task.start_date)})"
        elif task.end_date and logical_date > task.end_date:
            bound_text = f"after the `end_date` ({format_utc_minute(task.end_date)})"
        else:
            continue
        task_ids_by_bound.setdefault(bound_text, []).append(task.id)
    for bound_text, task_ids in task_ids_by_bound.items():
        yield Match(
            f"The logical date of the DAG run ({format_utc_minute(logical_date)}) is {bound_text} "
            f"of {format_names(task_ids)}."
        )


@TASK_STATE_RULES.register(
    "missing-pool",
    symptom="A task stays in the state `scheduled`, and its log is empty.",
    explanation="Setting `pool=` on a task does not create the pool. The scheduler logs a warning, "
    "and the task waits until the pool exists.",
    fix="Correct the pool name, or create the pool with `daglab.pool`.",
    lesson=4,
)
def find_missing_pools(context: RunContext) -> Iterator[Match]:
    """Match each pool that blocks a task of the DAG because the pool does not exist."""
    for reason in context.cascade.blocking_reasons:
        if reason.kind is BlockingKind.MISSING_POOL and reason.dag_id == context.dag.id:
            yield Match(
                location=context.module.find_unique_line(reason.name),
                fix="Correct the pool name, or create the pool with "
                f'`daglab.pool("{reason.name}", 1)`.',
            )
