"""Rules about an asset event that a task did not emit, or emitted without its `extra`."""

import ast
import re
from collections.abc import Iterator

from daglab.diagnostics.context import TaskContext
from daglab.diagnostics.models import Match, RuleGroup

ASSET_EVENT_RULES = RuleGroup[TaskContext]("An asset event is missing, or its `extra` is empty")


def _get_returned_object(context: TaskContext, class_name: str) -> dict[str, object] | None:
    """Return the serialized fields of the task's return value, if it is Airflow's `class_name`.

    If the task returned a list, its first item is examined.
    """
    if not context.has_succeeded:
        return None
    return_value = context.instance.value
    if isinstance(return_value, list) and return_value:
        return_value = return_value[0]
    if not isinstance(return_value, dict):
        return None
    if re.fullmatch(rf"airflow\..*\.{class_name}", str(return_value.get("__classname__"))):
        return return_value["__data__"]
    return None


@ASSET_EVENT_RULES.register(
    "metadata-not-yielded",
    symptom="The `extra` of an asset event is empty, although the task creates `Metadata`.",
    explanation="Airflow adds a `Metadata` object to the asset event only if the task function "
    "yields it.",
    fix="Write `yield Metadata(...)` in the task function. The function can still `return` a value "
    "afterwards.",
    lesson=8,
)
def find_unyielded_metadata(context: TaskContext) -> Iterator[Match]:
    """Match each `Metadata` with an `extra` that a successful task created and did not yield."""
    outlet_metadata = context.record.outlet_metadata
    sets_outlet_events = any(not metadata.is_metadata for metadata in outlet_metadata)
    if not context.has_succeeded or sets_outlet_events:
        return
    for metadata in outlet_metadata:
        if not metadata.extra_keys or metadata.is_delivered:
            continue
        if _get_returned_object(context, "Metadata"):
            observation = f"Task `{context.task_id}` returned a `Metadata` object as an XCom."
        else:
            observation = (
                f"Task `{context.task_id}` did not yield the `Metadata` object that it created."
            )
        yield Match(observation, metadata.location)


@ASSET_EVENT_RULES.register(
    "metadata-for-no-outlet",
    symptom="A task yields `Metadata` for an asset and succeeds, but the asset has no asset event.",
    explanation="Airflow emits asset events only for the outlets of a task, and discards metadata "
    "for any other asset.",
    fix="Add the asset to the task's `outlets`. If the outlet is an asset alias, pass the alias to "
    "`Metadata` as `alias=`.",
    lesson=8,
)
def find_metadata_for_undeclared_outlets(context: TaskContext) -> Iterator[Match]:
    """Match event metadata for an asset that is not an outlet of the successful task."""
    if not context.has_succeeded:
        return
    outlet_names = {*context.task.outlets, *context.parsed_task.outlet_aliases}
    for event in context.instance.events:
        outlet_names.update((event.asset, event.uri))
    for metadata in context.record.outlet_metadata:
        if metadata.is_delivered and not metadata.alias and metadata.asset not in outlet_names:
            yield Match(
                f"Task `{context.task_id}` set event metadata for the asset `{metadata.asset}`, "
                "which is not one of its outlets.",
                metadata.location,
            )


@ASSET_EVENT_RULES.register(
    "alias-not-an-outlet",
    symptom="A task yields `Metadata` with `alias=`, and there is no asset event.",
    explanation="A task can emit asset events only through an asset alias in its `outlets`.",
    fix="Add the asset alias to the task's `outlets`.",
    lesson=12,
)
def find_undeclared_alias_outlets(context: TaskContext) -> Iterator[Match]:
    """Match event metadata for an asset alias that is not an outlet of the successful task."""
    if not context.has_succeeded:
        return
    for metadata in context.record.outlet_metadata:
        if metadata.alias and metadata.alias not in context.parsed_task.outlet_aliases:
            yield Match(
                f"Task `{context.task_id}` added the asset `{metadata.asset}` to the asset alias "
                f"`{metadata.alias}`, which is not one of its outlets.",
                metadata.location,
            )


@ASSET_EVENT_RULES.register(
    "yield-not-metadata",
    symptom="The task log says `Ignoring unknown type received from task`.",
    explanation="Airflow ignores a yielded value that is not a `Metadata` object.",
    fix="Use `yield Metadata(asset, extra)` for the asset event, and `return` for a result.",
    lesson=8,
)
def find_non_metadata_yields(context: TaskContext) -> Iterator[Match]:
    """Match a generator task whose log says that Airflow ignored a yielded value."""
    yield_nodes = [
        node for node in context.function_nodes if isinstance(node, ast.Yield | ast.YieldFrom)
    ]
    if yield_nodes and "Ignoring unknown" in context.instance.log.text:
        location = (
            context.module.get_location(yield_nodes[0])
            if len(yield_nodes) == 1
            else context.location
        )
        yield Match(f"Task `{context.task_id}` yielded a value of an unsupported type.", location)


@ASSET_EVENT_RULES.register(
    "alias-unused",
    symptom="A task with an `AssetAlias` as its outlet succeeds, and emits no asset event.",
    explanation="An asset alias emits asset events only for the assets that the task adds to the "
    "alias.",
    lesson=12,
)
def find_unused_aliases(context: TaskContext) -> Iterator[Match]:
    """Match each alias outlet of a successful task that emitted no asset event."""
    if context.has_succeeded and not context.instance.events:
        for alias in context.parsed_task.outlet_aliases:
            yield Match(f"Task `{context.task_id}` added no asset to the asset alias `{alias}`.")


@ASSET_EVENT_RULES.register(
    "asset-returned",
    symptom="A task returns an `Asset`, and there is no asset event.",
    explanation="Returning an asset does not emit an asset event. The asset must be in the task's "
    "`outlets`.",
    lesson=6,
)
def find_returned_assets(context: TaskContext) -> Iterator[Match]:
    """Match a task that returned an asset for which it emitted no asset event."""
    asset_name = (_get_returned_object(context, "Asset") or {}).get("name")
    if asset_name and all(event.asset != asset_name for event in context.instance.events):
        yield Match(f"Task `{context.task_id}` returned the asset `{asset_name}`.")
