"""Rules about a consumer DAG that was not triggered, or was triggered more often than expected."""

import ast
from collections.abc import Iterator

from daglab.airflow_client.task_states import describe_task_state
from daglab.analysis.module import Module, filter_nodes, list_names
from daglab.diagnostics.asset_context import AssetUpdateContext
from daglab.diagnostics.context import UNSUCCESSFUL_STATES
from daglab.diagnostics.formatting import format_names
from daglab.diagnostics.models import Match, RuleGroup

ASSET_SCHEDULING_RULES = RuleGroup[AssetUpdateContext](
    "A consumer DAG is not triggered, or is triggered too often"
)


@ASSET_SCHEDULING_RULES.register(
    "consumer-paused",
    symptom="A consumer DAG does not run, even after it is unpaused.",
    explanation="An asset event does not trigger a paused DAG.",
    lesson=6,
)
def find_paused_consumers(context: AssetUpdateContext) -> Iterator[Match]:
    """Match each untriggered consumer DAG that is paused."""
    for dag in context.untriggered_consumers:
        if dag.is_paused:
            yield Match(f"DAG `{dag.id}` is scheduled on `{context.asset_name}`, but it is paused.")


@ASSET_SCHEDULING_RULES.register(
    "consumer-waits",
    symptom="A consumer DAG with a list of assets does not run after one asset event.",
    explanation="Airflow queues asset events until the whole asset condition is true.",
    lesson=6,
)
def find_waiting_consumers(context: AssetUpdateContext) -> Iterator[Match]:
    """Match each consumer DAG that has a queued event and waits for its other assets."""
    for dag in context.consumers_with_queued_event:
        if not dag.has_time_schedule and len(dag.schedule_asset_names) > 1:
            yield Match(
                f"DAG `{dag.id}` has a queued asset event for `{context.asset_name}`. Its schedule "
                f"is `{dag.schedule}`."
            )


@ASSET_SCHEDULING_RULES.register(
    "producer-did-not-succeed",
    symptom="A consumer DAG does not run, and its producer task was skipped or failed.",
    explanation="A task emits asset events only when it succeeds.",
    lesson=6,
)
def find_unsuccessful_producers(context: AssetUpdateContext) -> Iterator[Match]:
    """Match an asset that has no event because its producer task did not succeed."""
    unsuccessful_producers = [
        instance for instance in context.producers if instance.state in UNSUCCESSFUL_STATES
    ]
    if not unsuccessful_producers or context.events:
        return
    untriggered_dag_ids = [
        dag_id for dag_id in context.consumer_dag_ids if not context.cascade.get_runs(dag_id)
    ]
    if untriggered_dag_ids:
        yield Match(
            f"Task `{unsuccessful_producers[0].id}` "
            f"{describe_task_state(unsuccessful_producers[0].state)}, so no asset event for "
            f"`{context.asset_name}` triggered {format_names(untriggered_dag_ids)}."
        )


@ASSET_SCHEDULING_RULES.register(
    "consumer-asset-inactive",
    symptom="A consumer DAG never runs, and Airflow warns about an asset conflict.",
    explanation="An asset that shares only its name or only its URI with an active asset is a "
    "different asset. Airflow marks the conflicting asset as inactive, and an inactive asset "
    "receives no asset events.",
    fix='Import the asset of the producer, or use `Asset.ref(name="...")`.',
    lesson=6,
)
def find_conflicting_schedule_assets(context: AssetUpdateContext) -> Iterator[Match]:
    """Match a scheduled asset that has the name or the URI of the updated asset, but not both."""
    for candidate in context.similar_dependencies:
        if context.has_same_name_or_uri(candidate.dependency):
            yield Match(
                f"An asset in the schedule of DAG `{candidate.dag_id}` conflicts with the asset "
                f"`{context.asset_name}`.",
                candidate.location,
                fix="Import the asset of the producer, or use "
                f'`Asset.ref(name="{context.asset_name}")`.',
            )


@ASSET_SCHEDULING_RULES.register(
    "names-differ",
    symptom="A consumer DAG never runs, and there is no warning.",
    explanation="Asset names and URIs must match exactly, and `*` is not a wildcard.",
    fix="If both DAGs should use the same asset, define the asset in one module and import it in "
    "both DAG files.",
    lesson=6,
)
def find_misspelled_schedule_assets(context: AssetUpdateContext) -> Iterator[Match]:
    """Match a scheduled asset without a producer whose name resembles the updated asset's."""
    for candidate in context.similar_dependencies:
        dependency = candidate.dependency
        if context.has_same_name_or_uri(dependency):
            continue
        identifier = dependency.uri if "*" in dependency.uri else dependency.name or dependency.uri
        yield Match(
            f"The asset event is for `{context.asset_name}`, but DAG `{candidate.dag_id}` is "
            f"scheduled on `{identifier}`, which no task updates.",
            candidate.location,
        )


def _list_scheduled_dag_ids(module: Module, expression: ast.AST) -> set[str]:
    """Return the ids of the DAGs whose `schedule=` uses `expression`, directly or by a variable."""
    ancestors = list(module.iter_ancestors(expression))
    variable_names = {
        ast.unparse(target)
        for assignment in filter_nodes(ancestors, ast.Assign)
        for target in assignment.targets
    }
    dag_ids = set()
    for call in filter_nodes(module.nodes, ast.Call):
        schedule_keyword = next(
            (keyword for keyword in call.keywords if keyword.arg == "schedule"), None
        )
        if schedule_keyword and (
            schedule_keyword in ancestors or variable_names & list_names(ast.walk(schedule_keyword))
        ):
            id_arguments = call.args + [
                keyword.value for keyword in call.keywords if keyword.arg in ("dag_id", "name")
            ]
            dag_ids |= {str(literal.value) for literal in filter_nodes(id_arguments, ast.Constant)}
            # With a decorator, the default DAG id is the name of the function.
            dag_ids.add(getattr(module.parents[call], "name", ""))
    return dag_ids


def _list_asset_names(expression: ast.AST, names_by_variable: dict[str, str]) -> set[str]:
    """Return the assets in `expression`: variables, and calls whose first argument is a literal."""
    variables = list_names(ast.walk(expression)) & names_by_variable.keys()
    asset_names = {names_by_variable[variable] for variable in variables}
    for call in filter_nodes(ast.walk(expression), ast.Call):
        arguments = call.args + [keyword.value for keyword in call.keywords]
        if arguments and isinstance(arguments[0], ast.Constant):
            asset_names.add(str(arguments[0].value))
    return asset_names


@ASSET_SCHEDULING_RULES.register(
    "word-between-assets",
    symptom="A consumer DAG with the schedule `a or b`, or `a and b`, is triggered by only one of "
    "the assets.",
    explanation="Python evaluates `or` and `and` at parse time, and passes only one operand to "
    "Airflow.",
    fix="Replace `or` with `|`, and `and` with `&`.",
    lesson=6,
)
def find_boolean_keywords_in_schedules(context: AssetUpdateContext) -> Iterator[Match]:
    """Match a schedule that omits an asset because it combines assets with `or` or `and`."""
    if not context.events:
        return
    for dag_id, schedule in sorted(context.schedules.items()):
        if not context.is_selected(dag_id):
            continue
        scheduled_names = {dependency.name for dependency in schedule.dependencies}
        for bool_use in schedule.bool_uses:
            file, line = bool_use.location
            module = context.sources.load_module(file)
            for operation in filter_nodes(module.list_expressions_on_line(line), ast.BoolOp):
                operand_names = _list_asset_names(operation, bool_use.asset_names)
                omitted_names = operand_names - scheduled_names
                if (
                    context.asset_name in operand_names
                    and operand_names & scheduled_names
                    and omitted_names
                    and dag_id in _list_scheduled_dag_ids(module, operation)
                ):
                    is_or_operator = isinstance(operation.op, ast.Or)
                    yield Match(
                        f"The schedule of DAG `{dag_id}` does not include "
                        f"{format_names(omitted_names)}.",
                        bool_use.location,
                        fix="Replace `or` with `|`."
                        if is_or_operator
                        else "Replace `and` with `&`.",
                    )


@ASSET_SCHEDULING_RULES.register(
    "reader-not-scheduled",
    symptom="An `@asset` function has an asset as a parameter, and does not run after that asset "
    "is updated.",
    explanation="An inlet or a parameter does not trigger a DAG. Only `schedule=` does.",
    lesson=10,
)
def find_unscheduled_asset_readers(context: AssetUpdateContext) -> Iterator[Match]:
    """Match an `@asset` DAG without a schedule that has the updated asset as a parameter."""
    executed_dag_ids = {run.dag_id for run in context.cascade.runs}
    for dag_id, schedule in context.iter_untriggered_schedules():
        if schedule.dependencies or dag_id in executed_dag_ids:
            continue
        if not any(map(context.is_updated_asset, schedule.asset_function_inlets)):
            continue
        if (dag := context.get_dag(dag_id)) and not dag.has_time_schedule:
            yield Match(
                f"DAG `{dag_id}` has `{context.asset_name}` as an inlet but has no schedule, so "
                "the asset event did not trigger it."
            )


@ASSET_SCHEDULING_RULES.register(
    "partition-mismatch",
    symptom="Either the producer or the consumer DAG uses partitions, but not both, and the "
    "consumer is not triggered.",
    explanation="A partitioned DAG is triggered only by asset events with a partition key, and any "
    "other DAG only by asset events without one.",
    fix="Use partitions in both DAGs or in neither. To trigger a partitioned producer manually, "
    "pass `partition_key=`.",
    lesson=12,
)
def find_partition_mismatches(context: AssetUpdateContext) -> Iterator[Match]:
    """Match each active consumer DAG whose partitioning differs from that of every event."""
    for dag in context.untriggered_consumers:
        has_matching_event = any(
            bool(event.partition_key) == dag.is_partitioned for event in context.events
        )
        if dag.is_paused or has_matching_event:
            continue
        if dag.is_partitioned:
            mismatch_text = f"has no partition key, and DAG `{dag.id}` is partitioned"
        else:
            mismatch_text = f"has a partition key, and DAG `{dag.id}` is not partitioned"
        yield Match(f"The asset event for `{context.asset_name}` {mismatch_text}.")


def _is_from_one_mapped_task(context: AssetUpdateContext) -> bool:
    """Return True if all events come from several map indexes of one task in one DAG run."""
    source_tasks = {(event.run_id, event.task_id) for event in context.events}
    map_indexes = {event.map_index for event in context.events}
    return len(source_tasks) == 1 and len(map_indexes) > 1


@ASSET_SCHEDULING_RULES.register(
    "mapped-outlet",
    symptom="One DAG run of a producer triggers its consumer DAG many times.",
    explanation="Each instance of a mapped task emits its own asset event. An outlet on an "
    "unmapped downstream task emits only one.",
    lesson=9,
)
def find_mapped_outlets(context: AssetUpdateContext) -> Iterator[Match]:
    """Match an asset whose events all come from one mapped task."""
    if _is_from_one_mapped_task(context) and context.is_selected(context.events[0].dag_id or ""):
        yield Match(
            f"The mapped task `{context.events[0].task_id}` has the outlet `{context.asset_name}`."
        )


@ASSET_SCHEDULING_RULES.register(
    "run-for-each-event",
    symptom="Several asset events trigger several DAG runs, where earlier Airflow versions "
    "triggered one DAG run.",
    explanation="Several asset events share one DAG run only with `batch_asset_events=True`.",
    lesson=9,
)
def find_unbatched_consumers(context: AssetUpdateContext) -> Iterator[Match]:
    """Match each consumer DAG that had a separate DAG run for each of several events."""
    events = context.events
    if len(events) < 2 or _is_from_one_mapped_task(context):
        return
    if any(event.partition_key for event in events):
        return
    if not all(context.is_selected(event.dag_id or "") for event in events):
        return  # an exercise check emitted the events on purpose
    for dag_id, run_count in sorted(context.triggered_run_counts.items()):
        if run_count != len(events) or not context.is_selected(dag_id):
            continue
        schedule = context.schedules.get(dag_id)
        if schedule and not schedule.batch_asset_events:
            yield Match(
                f"Each asset event for `{context.asset_name}` triggered a separate DAG run of "
                f"`{dag_id}`."
            )
