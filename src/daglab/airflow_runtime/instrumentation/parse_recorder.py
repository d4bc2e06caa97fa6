"""Records each parsed DAG through Airflow's `dag_policy` hook, in the parser process."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from inspect import signature
from types import FrameType
from typing import Any

from airflow import settings
from airflow.policies import hookimpl
from airflow.providers.standard.operators.python import ShortCircuitOperator
from airflow.sdk import DAG, Asset, AssetAlias, BaseOperator, XComArg
from airflow.sdk.definitions.asset import AssetRef, BaseAsset
from airflow.sdk.definitions.xcom_arg import PlainXComArg

from daglab.airflow_runtime.instrumentation.introspection import (
    DAG_DIRECTORY_PREFIX,
    Arguments,
    append_unique,
    get_asset_name,
    get_operator_arguments,
    get_operator_class,
    get_source_location,
    get_task_function,
    get_template_texts,
    iter_leaf_values,
    observe_method,
)
from daglab.airflow_runtime.ipc import JsonFile
from daglab.airflow_runtime.paths import AirflowHomePaths
from daglab.trace_models import (
    AssetDependency,
    DagRecord,
    ParsedTask,
    ParseTimeBoolUse,
    ScheduleRecord,
)

MAX_RECORDED_TASKS = 500  # for each DAG
_DAG_MODULE_PREFIX = "unusual_prefix_"  # Airflow imports a DAG file under such a module name
_JINJA_TAG_PATTERN = re.compile(r"\{[{%].*?[}%]\}")


class ParseRecorder:
    """Writes a `DagRecord` for each DAG, and a `ScheduleRecord` for one that depends on assets."""

    def __init__(self, paths: AirflowHomePaths) -> None:
        self._paths = paths
        self._bool_uses: list[ParseTimeBoolUse] = []

    def install_hooks(self) -> None:
        """Start recording. Call it in a parser, or in the process that forks the parsers."""

        def record_truth_test(operand: Any) -> bool:
            with suppress(Exception):
                self._record_bool_use(operand, sys._getframe(1))
            return True  # the result for any object that does not define __bool__

        def record_comparison(arguments: Arguments, _: Any) -> None:
            if not isinstance(arguments["other"], XComArg):
                # Two frames of `observe_method` lie between this one and the comparison.
                self._record_bool_use(arguments["self"], sys._getframe(3))

        XComArg.__bool__ = BaseAsset.__bool__ = record_truth_test
        for method_name in ("__eq__", "__ne__"):
            if method_name in vars(PlainXComArg):
                observe_method(PlainXComArg, method_name, record_comparison)
        settings.get_policy_plugin_manager().register(self)

    def _record_bool_use(self, operand: Any, frame: FrameType) -> None:
        """Record that `frame`, if it is in dags/, tested `operand`: an XComArg or an asset."""
        location = get_source_location(frame.f_code, frame.f_lineno)
        if not location:
            return
        if isinstance(operand, XComArg):
            operator, _ = next(operand.iter_references())
            bool_use = ParseTimeBoolUse(location, operator.task_id, is_asset=False)
        else:
            asset_names_by_variable = {
                variable_name: _get_first_asset_name(value)
                for variable_name, value in {**frame.f_globals, **frame.f_locals}.items()
                if isinstance(value, BaseAsset)
            }
            bool_use = ParseTimeBoolUse(
                location,
                _get_first_asset_name(operand),
                is_asset=True,
                asset_names=asset_names_by_variable,
            )
        append_unique(self._bool_uses, bool_use)

    @hookimpl  # type: ignore[untyped-decorator]
    def dag_policy(self, dag: Any) -> None:
        """Write the records of `dag`. Suppress exceptions, because records are optional."""
        with suppress(Exception):
            dag_record = self._build_dag_record(dag)
            schedule_record = self._build_schedule_record(dag)
            JsonFile(self._paths.get_dag_record_path(dag.dag_id)).write(**asdict(dag_record))
            schedule_file = JsonFile(self._paths.get_schedule_record_path(dag.dag_id))
            if schedule_record.dependencies or schedule_record.asset_function_inlets:
                schedule_file.write(**asdict(schedule_record))
            else:
                schedule_file.delete()

    def _build_dag_record(self, dag: Any) -> DagRecord:
        return DagRecord(
            tasks={
                task.task_id: _build_parsed_task(task) for task in dag.tasks[:MAX_RECORDED_TASKS]
            },
            bool_uses=[bool_use for bool_use in self._bool_uses if not bool_use.is_asset],
            tasks_without_dag=_find_tasks_without_dag(),
            ignored_default_args=_find_ignored_default_args(dag),
        )

    def _build_schedule_record(self, dag: Any) -> ScheduleRecord:
        is_asset_function = dag.tasks and _is_asset_operator(get_operator_class(dag.tasks[0]))
        inlets = dag.tasks[0].inlets if is_asset_function else []
        return ScheduleRecord(
            file=dag.fileloc.removeprefix(DAG_DIRECTORY_PREFIX),
            dependencies=list(_iter_asset_dependencies(dag.timetable.asset_condition)),
            batch_asset_events=bool(getattr(dag.timetable, "batch_asset_events", False)),
            bool_uses=[bool_use for bool_use in self._bool_uses if bool_use.is_asset],
            asset_function_inlets=[
                dependency for inlet in inlets for dependency in _iter_asset_dependencies(inlet)
            ],
        )


def _find_tasks_without_dag() -> list[str]:
    """Return the ids of the tasks in the parsed file's global variables that belong to no DAG."""
    module_names = [name for name in list(sys.modules) if name.startswith(_DAG_MODULE_PREFIX)]
    if not module_names:
        return []
    task_ids = set()
    for value in list(vars(sys.modules[module_names[-1]]).values()):
        task = value.operator if isinstance(value, PlainXComArg) else value
        if isinstance(task, BaseOperator) and not task.has_dag():
            task_ids.add(task.task_id)
    return sorted(task_ids)


def _find_ignored_default_args(dag: Any) -> dict[str, bool]:
    """Map each key of `dag.default_args` that no operator accepts to whether `DAG` accepts it."""
    if not (dag.default_args and dag.tasks):
        return {}
    operator_parameters: set[str] = set()
    for operator_class in {get_operator_class(task) for task in dag.tasks}:
        for base_class in operator_class.__mro__:
            if constructor := vars(base_class).get("__init__"):
                operator_parameters.update(signature(constructor).parameters)
    dag_parameters = {*signature(DAG).parameters, "schedule_interval"}
    return {
        str(key): key in dag_parameters
        for key in dag.default_args
        if key not in operator_parameters
    }


def _get_first_asset_name(asset_condition: Any) -> str:
    """Return the name or URI of the first asset in `asset_condition`, or "" if it has none."""
    dependency = next(_iter_asset_dependencies(asset_condition), None)
    return (dependency.name or dependency.uri) if dependency else ""


def _iter_asset_dependencies(asset_condition: Any) -> Iterator[AssetDependency]:
    """Yield each asset, asset reference and alias in the expression `asset_condition`."""
    if isinstance(asset_condition, Asset | AssetRef | AssetAlias):
        yield AssetDependency(
            name=getattr(asset_condition, "name", ""),
            uri=getattr(asset_condition, "uri", ""),
            is_reference=not isinstance(asset_condition, Asset),
        )
    for operand in getattr(asset_condition, "objects", ()):
        yield from _iter_asset_dependencies(operand)


def _is_asset_operator(operator_class: type) -> bool:
    """Return True if `operator_class` runs an `@asset` function."""
    return operator_class.__module__.endswith("asset.decorators")


def _build_parsed_task(task: Any) -> ParsedTask:
    """Return the record of what the operator or mapped operator `task` declares."""
    operator_class = get_operator_class(task)
    arguments = get_operator_arguments(task)
    code = getattr(get_task_function(task), "__code__", None)
    template_values = [
        leaf for field in task.template_fields for leaf in iter_leaf_values(arguments.get(field))
    ]
    argument_task_ids = {
        operator.task_id
        for value in template_values
        if isinstance(value, XComArg)
        for operator, _ in value.iter_references()
    }
    referenced_names = code.co_names if code else ()
    template_text = "\n".join(get_template_texts(task).values())
    return ParsedTask(
        function_location=code and get_source_location(code, code.co_firstlineno),
        is_branch=hasattr(operator_class, "do_branch"),
        is_short_circuit=issubclass(operator_class, ShortCircuitOperator),
        is_teardown=task.is_teardown,
        on_failure_fail_dagrun=task.on_failure_fail_dagrun,
        is_asset=_is_asset_operator(operator_class),
        multiple_outputs=bool(arguments.get("multiple_outputs")),
        do_xcom_push=bool(arguments.get("do_xcom_push", True)),
        argument_task_ids=sorted(argument_task_ids),
        outlet_aliases=[outlet.name for outlet in task.outlets if isinstance(outlet, AssetAlias)],
        non_asset_entries={
            parameter: repr(entry)[:100]
            for parameter, entries in (("inlets", task.inlets), ("outlets", task.outlets))
            for entry in entries
            if type(entry) in (str, list, tuple, dict)
        },
        asset_arguments=[
            get_asset_name(value) for value in template_values if isinstance(value, Asset)
        ],
        response_timeout_seconds=(arguments.get("response_timeout") or timedelta()).total_seconds(),
        uses_pandas=any("pandas" in name or "parquet" in name for name in referenced_names),
        template_extensions=list(task.template_ext),
        template_text=" ".join(_JINJA_TAG_PATTERN.findall(template_text)),
    )
