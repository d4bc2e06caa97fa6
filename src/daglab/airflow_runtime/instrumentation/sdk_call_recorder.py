"""Records a task's reads and outlet metadata by observing public methods of the Task SDK."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from airflow.sdk import Connection, Metadata, Variable
from airflow.sdk.definitions.xcom_arg import PlainXComArg
from airflow.sdk.execution_time import context
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

from daglab.airflow_runtime.instrumentation.introspection import (
    CALL_FAILED,
    Arguments,
    append_unique,
    find_caller_location,
    get_asset_name,
    iter_stack_frames,
    observe_method,
)
from daglab.airflow_runtime.instrumentation.value_masker import ValueMasker
from daglab.trace_models import (
    MAX_ITEMS,
    AssetEventsRead,
    DagRunCountRead,
    OutletMetadata,
    TaskRecord,
    VariableRead,
    XComPull,
)


class SdkCallRecorder:
    """Adds a task's SDK calls to `record`, and its Variable values and passwords to `masker`.

    Each observer method receives the arguments and the result of the call that it observes.
    """

    def __init__(self, record: TaskRecord, masker: ValueMasker) -> None:
        self._record = record
        self._masker = masker
        self._unfetched_reads: dict[int, AssetEventsRead] = {}  # by id() of the events accessor
        self._metadata_objects: list[OutletMetadata] = []
        self._outlet_accessors: dict[int, tuple[OutletMetadata, Any]] = {}  # by id() of accessor

    def install_observers(self) -> None:
        """Start observing. Call it before the task's templates are rendered."""
        for method_name in ("xcom_pull", "axcom_pull"):
            observe_method(RuntimeTaskInstance, method_name, self._record_xcom_pull)
        for method_name in ("get_dr_count", "get_ti_count"):
            observe_method(RuntimeTaskInstance, method_name, self._record_run_count)
        for method_name in ("get", "aget"):
            observe_method(Variable, method_name, self._record_variable_read)
        for method_name in ("get", "__getattr__"):  # `var.value` and `var.json`
            observe_method(context.VariableAccessor, method_name, self._mask_variable_value)
        for method_name in ("get", "async_get"):
            observe_method(Connection, method_name, self._mask_connection_password)
        observe_method(context.ConnectionAccessor, "get", self._mask_connection_password)
        observe_method(
            context.TriggeringAssetEventsAccessor, "__getitem__", self._record_triggering_events
        )
        observe_method(context.InletEventsAccessors, "__getitem__", self._record_inlet_lookup)
        for method_name in ("__len__", "__iter__", "__getitem__"):
            observe_method(context.InletEventsAccessor, method_name, self._record_inlet_fetch)
        observe_method(context.OutletEventAccessors, "__getitem__", self._record_outlet_lookup)
        observe_method(Metadata, "__init__", self._record_metadata_object)

    def observe_task_calls(self) -> None:
        """Record calls of `@task` functions. Call it after the parse, which makes such calls."""
        observe_method(PlainXComArg, "__init__", self._record_task_call)

    def _record_xcom_pull(self, arguments: Arguments, value: Any) -> None:
        if value is CALL_FAILED:
            return
        task_ids = arguments.get("task_ids")
        key = arguments.get("key", "return_value")
        is_default = value is not None and value is arguments.get("default")
        is_for_argument = any(
            frame.f_code is PlainXComArg.resolve.__code__ for frame in iter_stack_frames()
        )
        are_all_missing = (
            type(task_ids) in (list, tuple)
            and type(value) is list
            and all(item is None for item in value)
        )
        if isinstance(task_ids, str):
            task_ids = [task_ids]
        elif task_ids:
            task_ids = _format_items(task_ids)
        # For an argument, the default is Airflow's internal sentinel, and the task gets None.
        visible_value = None if is_default and is_for_argument else value
        xcom_pull = XComPull(
            location=find_caller_location(),
            is_for_argument=is_for_argument,
            task_ids=task_ids,
            key=key,
            dag_id=arguments.get("dag_id"),
            run_id=arguments.get("run_id"),
            include_prior_dates=bool(arguments.get("include_prior_dates")),
            has_map_indexes="map_indexes" in arguments,
            has_default=arguments.get("default") is not None and not is_for_argument,
            value_repr=self._masker.format_value(visible_value, key),
            is_empty=value is None or is_default or are_all_missing,
            is_list=type(value) is list,
            is_default=is_default and not is_for_argument,
        )
        append_unique(self._record.xcom_pulls, xcom_pull)

    def _record_run_count(self, arguments: Arguments, count: Any) -> None:
        logical_dates = [
            logical_date and logical_date.isoformat()
            for logical_date in arguments.get("logical_dates") or ()
        ]
        if count is not CALL_FAILED and logical_dates:
            count_read = DagRunCountRead(arguments["dag_id"], logical_dates[:MAX_ITEMS], count)
            append_unique(self._record.run_count_reads, count_read)

    def _record_variable_read(self, arguments: Arguments, value: Any) -> None:
        self._mask_variable_value(arguments, value)
        variable_read = VariableRead(
            location=find_caller_location(),
            key=arguments["key"],
            exists=_is_stored_value(arguments, value),
            has_default="default" in arguments,
        )
        append_unique(self._record.variable_reads, variable_read)

    def _mask_variable_value(self, arguments: Arguments, value: Any) -> None:
        if _is_stored_value(arguments, value):
            self._masker.register_value(arguments["key"], value)

    def _mask_connection_password(self, _: Arguments, connection: Any) -> None:
        self._masker.register_value("password", getattr(connection, "password", None))

    def _record_triggering_events(self, arguments: Arguments, events: Any) -> None:
        if events is CALL_FAILED:
            return
        events_read = AssetEventsRead(
            location=find_caller_location(),
            is_inlet_events=False,
            asset=get_asset_name(arguments["key"]),
            count=len(events),
            assets_with_empty_event_extra=_find_assets_with_empty_event_extra(events),
        )
        append_unique(self._record.event_reads, events_read)

    def _record_inlet_lookup(self, arguments: Arguments, accessor: Any) -> None:
        if accessor is CALL_FAILED or len(self._record.event_reads) >= MAX_ITEMS:
            return
        key = arguments["key"]
        is_by_index = isinstance(key, int)
        events_read = AssetEventsRead(
            location=find_caller_location(),
            is_inlet_events=True,
            asset=str(key) if is_by_index else get_asset_name(key),
            count=None,
            is_by_index=is_by_index,
        )
        self._record.event_reads.append(events_read)
        self._unfetched_reads[id(accessor)] = events_read

    def _record_inlet_fetch(self, arguments: Arguments, _: Any) -> None:
        accessor = arguments["self"]
        if events_read := self._unfetched_reads.pop(id(accessor), None):
            events = list(accessor)  # the accessor has cached its events, so this sends no request
            events_read.count = len(events)
            events_read.assets_with_empty_event_extra = _find_assets_with_empty_event_extra(events)

    def _record_outlet_lookup(self, arguments: Arguments, accessor: Any) -> None:
        if accessor is CALL_FAILED or len(self._outlet_accessors) >= MAX_ITEMS:
            return
        outlet_metadata = OutletMetadata(
            location=find_caller_location(),
            asset=get_asset_name(arguments["key"]),
            extra_keys=[],
            is_metadata=False,
        )
        self._outlet_accessors.setdefault(id(accessor), (outlet_metadata, accessor))

    def _record_metadata_object(self, arguments: Arguments, _: Any) -> None:
        if len(self._metadata_objects) >= MAX_ITEMS:
            return
        metadata = arguments["self"]
        outlet_metadata = OutletMetadata(
            location=find_caller_location(),
            asset=get_asset_name(metadata.asset),
            extra_keys=_format_items(metadata.extra or ()),
            is_metadata=True,
            alias=metadata.alias and metadata.alias.name,
        )
        self._metadata_objects.append(outlet_metadata)

    def _record_task_call(self, arguments: Arguments, _: Any) -> None:
        """Record a call of a `@task` function at run time. It creates a task that never runs."""
        is_decorator_call = any(
            frame.f_code.co_filename.endswith("sdk/bases/decorator.py")
            and frame.f_code.co_name == "__call__"
            for frame in iter_stack_frames()
        )
        operator = arguments["self"].operator
        # An operator that has a DAG belongs to a DAG that the running task builds on purpose.
        if is_decorator_call and not operator.has_dag() and (location := find_caller_location()):
            append_unique(self._record.task_calls, (location, operator.task_id))

    def record_outlet_metadata(self) -> None:
        """Add the final state of the outlet events to the record. Call it after the task's code."""
        entry_accessor_pairs = list(self._outlet_accessors.values())
        alias_extras = [
            event.extra
            for _, accessor in entry_accessor_pairs
            for event in accessor.asset_alias_events
        ]
        for entry in self._metadata_objects:
            asset_extras = [
                accessor.extra
                for outlet, accessor in entry_accessor_pairs
                if outlet.asset == entry.asset
            ]
            is_delivered = any(
                set(entry.extra_keys) <= set(map(str, extra))
                for extra in asset_extras + alias_extras
            )
            append_unique(self._record.outlet_metadata, replace(entry, is_delivered=is_delivered))
        for entry, accessor in entry_accessor_pairs:
            if entry.location and (accessor.extra or accessor.partition_keys):
                extra_keys = _format_items(accessor.extra)
                append_unique(self._record.outlet_metadata, replace(entry, extra_keys=extra_keys))


def _format_items(items: Iterable[object]) -> list[str]:
    """Return the first MAX_ITEMS of `items` as strings."""
    return [str(item) for item in items][:MAX_ITEMS]


def _is_stored_value(arguments: Arguments, value: Any) -> bool:
    """Return True if a Variable lookup with `arguments` returned `value` from storage."""
    is_default = "default" in arguments and value is arguments["default"]
    return value is not CALL_FAILED and not is_default


def _find_assets_with_empty_event_extra(events: Iterable[Any]) -> list[str]:
    """Return the names of the assets that have an `extra` while one of their `events` has none."""
    return sorted({event.asset.name for event in events if event.asset.extra and not event.extra})
