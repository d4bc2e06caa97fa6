"""Rules about a lookup of a Variable, asset events or DAG runs that found nothing."""

import ast
from collections.abc import Iterator
from difflib import get_close_matches

from daglab.airflow_client import resources, schedules
from daglab.airflow_client.dags import find_dag
from daglab.analysis.module import filter_nodes
from daglab.diagnostics.context import TaskContext
from daglab.diagnostics.formatting import format_names
from daglab.diagnostics.models import Match, RuleGroup
from daglab.formatting import format_count, format_utc_minute

EMPTY_LOOKUP_RULES = RuleGroup[TaskContext]("A task finds no Variable, asset event or DAG run")

MAX_SEARCHED_RUNS = 100
MAX_LISTED_DATES = 3


@EMPTY_LOOKUP_RULES.register(
    "no-variable",
    symptom="`Variable.get` raises `VARIABLE_NOT_FOUND`, or returns its default value.",
    explanation="No Variable has the requested key. `daglab.variable` creates a Variable.",
    lesson=7,
)
def find_missing_variables(context: TaskContext) -> Iterator[Match]:
    """Match a read of a missing Variable that has no default or resembles an existing key."""
    for variable_read in context.record.variable_reads:
        if variable_read.exists:
            continue
        known_keys = resources.list_variable_keys(context.run.client)
        similar_keys = get_close_matches(variable_read.key, known_keys, cutoff=0.8)
        if variable_read.key in known_keys or (variable_read.has_default and not similar_keys):
            continue
        observation = (
            f"Task `{context.task_id}` read the Variable `{variable_read.key}`, "
            "which does not exist"
        )
        observation += ", and received the default value." if variable_read.has_default else "."
        if similar_keys:
            explanation = f"Variables with a similar key: {format_names(similar_keys)}."
        else:
            explanation = "Create the Variable with `daglab.variable`."
        yield Match(observation, explanation=explanation)


@EMPTY_LOOKUP_RULES.register(
    "no-triggering-events",
    symptom="`triggering_asset_events[asset]` is empty, or raises `IndexError`.",
    explanation="`triggering_asset_events` contains only the asset events that triggered the "
    "current DAG run.",
    lesson=9,
)
def find_empty_triggering_events(context: TaskContext) -> Iterator[Match]:
    """Match an empty lookup in `triggering_asset_events`, unless it may be expected."""
    run, dag = context.run, context.dag
    for event_read in context.record.event_reads:
        if event_read.is_inlet_events or event_read.count != 0:
            continue
        is_known_asset = event_read.asset in dag.schedule_asset_names or any(
            asset.uri == event_read.asset for asset in dag.assets.values()
        )
        if not is_known_asset and not dag.schedule_alias_names:
            reason = f"`{event_read.asset}` is not in the schedule of DAG `{dag.id}`."
        elif not run.triggering_events:
            reason = f"No asset event triggered this DAG run, whose run type is `{run.type}`."
        elif not context.has_succeeded:
            asset_names = format_names(event.asset for event in run.triggering_events)
            reason = f"This DAG run was triggered by asset events for {asset_names}."
        else:
            continue
        yield Match(
            f"Task `{context.task_id}` found no triggering event for `{event_read.asset}`. {reason}"
        )


@EMPTY_LOOKUP_RULES.register(
    "no-inlet-events",
    symptom="`inlet_events[asset]` is empty, or raises `IndexError`.",
    explanation="`inlet_events` returns only the asset events that exist at the time of the lookup "
    "and that match the filters of the lookup.",
    lesson=9,
)
def find_empty_inlet_events(context: TaskContext) -> Iterator[Match]:
    """Match an empty lookup in `inlet_events`, if the asset has no events or the task failed."""
    for event_read in context.record.event_reads:
        if not event_read.is_inlet_events or event_read.count != 0:
            continue
        asset = context.dag.assets.get(event_read.asset)
        if asset and (not asset.has_events or not context.has_succeeded):
            yield Match(
                f"Task `{context.task_id}` found no asset event in `inlet_events` for "
                f"`{event_read.asset}`."
            )


@EMPTY_LOOKUP_RULES.register(
    "inlet-by-position",
    symptom="`inlet_events[0].extra` is a method, and not a dict.",
    explanation="An integer index on `inlet_events` selects all asset events of one inlet, and not "
    "a single asset event.",
    fix="Select the asset, and then the asset event: `inlet_events[asset][-1]` is the newest "
    "event.",
    lesson=9,
)
def find_inlet_accessors_used_as_events(context: TaskContext) -> Iterator[Match]:
    """Match a read of an event attribute in a task that indexed `inlet_events` with an integer."""
    event_reads = context.record.event_reads
    # If any event was read, the attribute may belong to that event.
    if any(event_read.count for event_read in event_reads):
        return
    for event_read in event_reads:
        if not event_read.is_by_index or not event_read.location or event_read.count is not None:
            continue
        file, _line = event_read.location
        module = context.run_context.sources.load_module(file)
        for node in filter_nodes(context.function_nodes, ast.Attribute):
            is_called = getattr(module.parents.get(node), "func", None) is node
            is_event_field = node.attr in ("extra", "timestamp") or node.attr.startswith("source_")
            if is_event_field and not is_called and context.is_executed(node):
                yield Match(
                    f"Task `{context.task_id}` read `.{node.attr}` from "
                    f"`inlet_events[{event_read.asset}]`.",
                    context.module.get_location(node),
                )


def _is_asset_reference(node: ast.expr) -> bool:
    """Return True if the name of `node` suggests an asset, and not an asset event."""
    name: str = getattr(node, "attr", None) or getattr(node, "id", "")
    return name.isupper() or "asset" in name or name == "self"


@EMPTY_LOOKUP_RULES.register(
    "asset-extra",
    symptom="`event.extra` is empty, although the asset has an `extra`.",
    explanation="`Asset(extra=...)` describes the asset. Airflow does not copy that `extra` to "
    "asset events.",
    fix="Read `event.asset.extra`, or write `yield Metadata(asset, extra)` in the producer task.",
    lesson=8,
)
def find_asset_extras_read_from_events(context: TaskContext) -> Iterator[Match]:
    """Match a read of an empty `event.extra` where the asset itself has an `extra`."""
    record = context.record
    asset_names = [
        name
        for event_read in record.event_reads
        for name in event_read.assets_with_empty_event_extra
    ]
    if not asset_names or record.outlet_metadata:
        return
    attributes = filter_nodes(context.function_nodes, ast.Attribute)
    extra_reads = [node for node in attributes if node.attr == "extra"]
    if not extra_reads or any(_is_asset_reference(node.value) for node in extra_reads):
        return
    if context.is_executed(extra_reads[0]):
        yield Match(
            f"Task `{context.task_id}` read an asset event for `{asset_names[0]}` whose `extra` is "
            "empty.",
            context.module.get_location(extra_reads[0]),
        )


@EMPTY_LOOKUP_RULES.register(
    "no-run-of-that-date",
    symptom="An `ExternalTaskSensor` times out, although the other DAG has succeeded.",
    explanation="By default, `ExternalTaskSensor` waits for a DAG run that has the same logical "
    "date as its own DAG run.",
    fix="Give both DAG runs the same logical date, or set `execution_delta`. Asset-aware "
    "scheduling connects two DAGs without a logical date.",
    lesson=6,
)
def find_missing_external_runs(context: TaskContext) -> Iterator[Match]:
    """Match a sensor that waits for a logical date which no DAG run of the other DAG has."""
    run_count_reads = context.record.run_count_reads
    if context.has_succeeded or not run_count_reads or any(read.count for read in run_count_reads):
        return
    client, dag_id = context.run.client, run_count_reads[0].dag_id
    requested_dates = [date for date in run_count_reads[0].logical_dates if date]
    external_dag = find_dag(client, dag_id)
    external_runs = (
        schedules.list_runs(client, dag_id, MAX_SEARCHED_RUNS, order_by="-id")
        if external_dag
        else []
    )
    if len(external_runs) >= MAX_SEARCHED_RUNS:  # an older DAG run may have the date
        return
    if any(
        run.logical_date and run.logical_date.isoformat() in requested_dates
        for run in external_runs
    ):
        return
    observation = f"Task `{context.task_id}` waits for a DAG run of `{dag_id}`"
    if context.run.logical_date and requested_dates:
        observation += f" with the logical date {requested_dates[0]}."
    else:
        observation += ", but the DAG run of the sensor has no logical date."
    if not external_dag:
        observation += f" DAG `{dag_id}` does not exist."
    elif not external_runs:
        observation += f" DAG `{dag_id}` has no DAG runs."
    else:
        logical_dates = sorted({format_utc_minute(run.logical_date) for run in external_runs})
        latest_dates = logical_dates[-MAX_LISTED_DATES:]
        observation += (
            f" DAG `{dag_id}` has {format_count(len(external_runs), 'DAG run')}, whose logical "
            f"dates include: {', '.join(latest_dates)}."
        )
    yield Match(observation, context.location)
