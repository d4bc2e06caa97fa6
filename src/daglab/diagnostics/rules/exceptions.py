"""Rules about exceptions whose message does not say what to change.

Only the first match is shown, so a specific rule must precede a more general one.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from daglab.analysis.module import filter_nodes, walk_scope
from daglab.diagnostics.airflow2 import find_airflow2_names, format_airflow2_names
from daglab.diagnostics.exception_context import ExceptionContext
from daglab.diagnostics.models import Match, RuleGroup

EXCEPTION_RULES = RuleGroup[ExceptionContext]("An exception at parse time or in a task")

# The providers in these namespaces have two-part names, such as microsoft-azure.
_PROVIDER_NAMESPACES = {"apache", "atlassian", "cncf", "common", "dbt", "ibm", "microsoft"}
_XCOM_ARG_EXPLANATION = (
    "The DAG body runs at parse time, before any task. In the DAG body, calling a `@task` function "
    "returns an `XComArg`, which is a reference to the future return value and not the value "
    "itself."
)


@dataclass(frozen=True)
class MissingProvider:
    """A provider package that is not installed."""

    name: str  # as `daglab install` takes it, such as "microsoft-azure"
    module_name: str  # the module that Python did not find


def get_missing_provider(context: ExceptionContext) -> MissingProvider | None:
    """Return the provider whose absence caused the exception, or None.

    A module that is missing from an installed provider also returns None.
    """
    failure = context.failure
    message_match = re.match(r"No module named '(airflow\.providers\.([\w.]+))'", failure.message)
    if not message_match or not failure.frames:
        return None
    module_name, missing_suffix = message_match.groups()
    import_match = re.search(rf"{module_name}\b[\w.]*", failure.frames[-1].code)
    if not import_match:
        return None
    imported_parts = import_match[0].split(".")[2:]
    provider_part_count = 2 if imported_parts[0] in _PROVIDER_NAMESPACES else 1
    provider_parts = imported_parts[:provider_part_count]
    if len(missing_suffix.split(".")) > len(provider_parts):
        return None
    return MissingProvider("-".join(provider_parts), module_name)


@EXCEPTION_RULES.register(
    "airflow-2-name",
    symptom="`ImportError`, `TypeError` or `KeyError` for a name such as `Dataset`, `days_ago`, "
    "`schedule_interval`, `default_var` or `execution_date`.",
    explanation="The code uses an Airflow 2 name that does not work in Airflow 3.",
    fix="Replace the name with its Airflow 3 equivalent.",
    lesson=1,
)
def find_airflow2_name_errors(context: ExceptionContext) -> Iterator[Match]:
    """Match an exception that quotes a name which ruff reports as an Airflow 2 name."""
    # This filter avoids running ruff for an exception that no Airflow 2 name can cause.
    if not context.search_message(
        r"'airflow[.']|keyword argument|Invalid arguments|^KeyError: '\w*(date|ds|conf|events)"
    ):
        return
    quoted_paths = re.findall(r"'([\w.]+)'", context.failure.message)
    quoted_names = {path.rpartition(".")[2] for path in quoted_paths} - {"airflow"}
    airflow2_names = find_airflow2_names(context.module.text)
    failing_names = [name for name in airflow2_names if quoted_names & set(name.name.split("."))]
    if not failing_names:
        return
    other_removed_names = [
        name for name in airflow2_names if name.is_removed and name not in failing_names
    ]
    if context.failure.type in ("ImportError", "ModuleNotFoundError"):
        location = context.location
    else:
        location = (context.module.file, failing_names[0].line)
    fix = f"Replace {format_airflow2_names(failing_names + other_removed_names)}."
    yield Match(location=location, fix=fix)


@EXCEPTION_RULES.register(
    "no-such-import",
    symptom="`ImportError` or `ModuleNotFoundError` for a name in `airflow`.",
    explanation="Airflow 3 does not have this name at this import path. The name is misspelled, or "
    "the path is from Airflow 2.",
    fix="Import `dag`, `task`, `DAG` and `Asset` from `airflow.sdk`, and the basic operators from "
    "`airflow.providers.standard.operators`. If the file does not use the name, delete the import.",
    lesson=1,
)
def find_missing_airflow_imports(context: ExceptionContext) -> Iterator[Match]:
    """Match a failed import of a name from Airflow, or of a module outside its providers."""
    if message_match := context.search_message(
        r"(?:No module named '(?=airflow\.(?!providers))"
        r"|cannot import name '(?=\w+' from 'airflow))(?P<name>[\w.]+)"
    ):
        yield Match(f"The import of `{message_match['name']}` failed.", context.location)


@EXCEPTION_RULES.register(
    "no-such-provider",
    symptom="`ModuleNotFoundError` for a module in `airflow.providers`.",
    explanation="No installed provider package contains the module.",
    fix="Check the spelling of the module name. If the name is correct, install the provider with "
    "`daglab install`. If you use containers, add the provider to `DAGLAB_EXTRAS`.",
    lesson=16,
)
def find_missing_providers(context: ExceptionContext) -> Iterator[Match]:
    """Match a failed import from a provider package that is not installed."""
    if provider := get_missing_provider(context):
        yield Match(
            f"The import of `{provider.module_name}` failed.",
            context.location,
            fix="Check the spelling of the module name. If the name is correct, run `daglab "
            f"install {provider.name}` in a terminal. If you use containers, add `{provider.name}` "
            "to `DAGLAB_EXTRAS`.",
        )


@EXCEPTION_RULES.register(
    "function-for-task",
    symptom="An error about `_TaskDecorator`, often at `>>`.",
    explanation="A `@task` function is used without being called. Only a call of the function "
    "creates a task.",
    fix="Call the function by adding parentheses, as in `first() >> second()`.",
    lesson=1,
)
def find_uncalled_task_function_errors(context: ExceptionContext) -> Iterator[Match]:
    """Match an operation on a `@task` function that is valid only on a task."""
    return context.match_message(r"^(TypeError|AttributeError).*\b_TaskDecorator\b")


@EXCEPTION_RULES.register(
    "result-at-parse-time",
    symptom="An error says that `XComArg` is not iterable, or supports only `str` lookup.",
    explanation=f"{_XCOM_ARG_EXPLANATION} You cannot unpack an `XComArg`, iterate over it or use "
    "it in arithmetic.",
    fix="Pass the `XComArg` to another task, and use the value inside that task. To create one "
    "task instance for each item, use dynamic task mapping with `.expand`.",
    lesson=1,
)
def find_xcom_arg_operations(context: ExceptionContext) -> Iterator[Match]:
    """Match iteration, indexing or arithmetic on an `XComArg`."""
    return context.match_message(r"^(TypeError|ValueError).*XComArg(?:'| only supports)")


@EXCEPTION_RULES.register(
    "output-of-a-result",
    symptom="`'PlainXComArg' object has no attribute 'output'`.",
    explanation="Calling a `@task` function already returns the `XComArg` for its return value. "
    "Only an operator has the attribute `.output`.",
    fix="Remove `.output`.",
    lesson=1,
)
def find_xcom_arg_output_access(context: ExceptionContext) -> Iterator[Match]:
    """Match a read of `.output` on an `XComArg`."""
    return context.match_message(r"^AttributeError: '\w*XComArg' object has no attribute 'output'")


@EXCEPTION_RULES.register(
    "attribute-of-a-result",
    symptom="`'PlainXComArg' object has no attribute ...`.",
    explanation=_XCOM_ARG_EXPLANATION,
    fix="Pass the `XComArg` to another task, and read the attribute inside that task. To get the "
    "task that returns the value, use `.operator`.",
    lesson=1,
)
def find_xcom_arg_attribute_access(context: ExceptionContext) -> Iterator[Match]:
    """Match a read of an attribute, other than `output`, that an `XComArg` does not have."""
    pattern = r"^AttributeError: '\w*XComArg' object has no attribute '(?P<name>\w+)'"
    if message_match := context.search_message(pattern):
        yield Match(f"An `XComArg` has no attribute `{message_match['name']}`.", context.location)


@EXCEPTION_RULES.register(
    "reserved-argument",
    symptom="`The key '...' in args is a part of kwargs and therefore reserved`, or "
    "`Context key parameter ... can't have a default other than None`.",
    explanation="Airflow reserves the keys of the task context as parameter names, and passes "
    "their values to the task function.",
    fix="Rename the parameter.",
    lesson=2,
)
def find_reserved_parameter_names(context: ExceptionContext) -> Iterator[Match]:
    """Match a task parameter whose name conflicts with a key of the task context."""
    pattern = r"(?:The key '(?=\w+' in args is a part)|Context key parameter )(?P<name>\w+)"
    if message_match := context.search_message(pattern):
        observation = f"The parameter `{message_match['name']}` has a reserved name."
        yield Match(observation, context.location)


@EXCEPTION_RULES.register(
    "class-not-allowed",
    symptom="`ImportError: ... was not found in allow list`, in the task that reads an XCom.",
    explanation="Airflow deserializes an object from XCom only if its class is on the allow list. "
    "The task that returns the object succeeds, and the task that reads it fails.",
    fix="Return a dict, or define the class in a module that `[core] "
    "allowed_deserialization_classes` allows. In this course, that module is `shop_types.py`.",
    lesson=2,
)
def find_disallowed_xcom_classes(context: ExceptionContext) -> Iterator[Match]:
    """Match an XCom whose class Airflow refuses to deserialize."""
    return context.match_message(r"was not found in allow list")


@EXCEPTION_RULES.register(
    "yield-in-async",
    symptom="`Cannot serialize object of type <class 'async_generator'>`.",
    explanation="An `async def` task function cannot use `yield`.",
    fix="Add the parameter `outlet_events` to the function, and set `outlet_events[asset].extra`.",
    lesson=8,
)
def find_async_generator_tasks(context: ExceptionContext) -> Iterator[Match]:
    """Match a task function that is an asynchronous generator."""
    return context.match_message(r"serialize object of type <class 'async_generator'>")


@EXCEPTION_RULES.register(
    "lazy-sequence",
    symptom="An error about `LazyXComSequence`.",
    explanation="A downstream task receives the return values of a mapped task as a lazy sequence, "
    "which is not a list.",
    fix="Convert the lazy sequence to a list with `list(...)` before you use it.",
    lesson=4,
)
def find_lazy_sequence_errors(context: ExceptionContext) -> Iterator[Match]:
    """Match a list operation on a `LazyXComSequence`."""
    return context.match_message(r"^(TypeError|AttributeError).*LazyXComSequence")


@EXCEPTION_RULES.register(
    "not-serializable",
    symptom="`TypeError: Cannot serialize object of type ...`.",
    explanation="Every XCom value, including the return value of a task, must be serializable.",
    fix="Use numbers, strings, lists and dicts as XCom values. Write other data to the bucket, and "
    "return its object key.",
    lesson=2,
)
def find_unserializable_xcoms(context: ExceptionContext) -> Iterator[Match]:
    """Match a value that Airflow cannot serialize."""
    pattern = r"[Cc]annot serialize object of type <class '(?:[^']*\.)?(?P<type>\w+)'>"
    if message_match := context.search_message(pattern):
        observation = f"Airflow cannot serialize an object of type `{message_match['type']}`."
        yield Match(observation, context.location)


@EXCEPTION_RULES.register(
    "pull-every-key",
    symptom="`ValidationError` at `xcom_pull(key=None)`.",
    explanation="`xcom_pull` reads one XCom key. In Airflow 2, `key=None` selected every key, but "
    "Airflow 3 rejects `key=None`.",
    fix="Pass the XCom key, or omit `key` to get the return value of the task.",
    lesson=2,
)
def find_pulls_with_none_key(context: ExceptionContext) -> Iterator[Match]:
    """Match an XCom request that fails validation because of its `key`."""
    return context.match_message(r"^ValidationError.* for GetXCom\w*\s+key\b")


@EXCEPTION_RULES.register(
    "not-mappable",
    symptom="`UnmappableXComTypePushed` or `XComForMappingNotPushed`.",
    explanation="A downstream task is mapped over the return value of this task, and that value is "
    "not a list or a dict.",
    fix="Return a list. If the list is empty, Airflow skips the mapped task.",
    lesson=4,
)
def find_unmappable_return_values(context: ExceptionContext) -> Iterator[Match]:
    """Match a return value that `.expand` cannot map over."""
    return context.match_message(r"^(UnmappableXComTypePushed|XComForMappingNotPushed)")


@EXCEPTION_RULES.register(
    "branch-to-nowhere",
    symptom="`'branch_task_ids' must contain only valid task_ids`.",
    explanation="A branch task must return task ids of its own DAG, and this branch task returned "
    "a different value.",
    fix="Return the task id that the graph shows. Inside a task group, the id is `group.task`.",
    lesson=3,
)
def find_invalid_branch_targets(context: ExceptionContext) -> Iterator[Match]:
    """Match a branch task that returns something other than task ids of its DAG."""
    return context.match_message(r"'branch_task_ids' (must contain|expected)")


@EXCEPTION_RULES.register(
    "inactive-asset",
    symptom="`Task has the following inactive assets`, before the task's code runs.",
    explanation="When two assets have the same name or the same URI, but not both, Airflow keeps "
    "the older asset active. A task that has the other asset as an inlet or outlet fails.",
    fix="Define the asset in one module and import it from that module, or give each asset a "
    "unique name and a unique URI.",
    lesson=6,
)
def find_inactive_asset_errors(context: ExceptionContext) -> Iterator[Match]:
    """Match a task that has an inactive asset as an inlet or outlet."""
    return context.match_message(r"^AirflowInactiveAsset")


@EXCEPTION_RULES.register(
    "extra-not-json",
    symptom="The task's code finishes, and then `NotImplementedError: Objects of type ... are not "
    "supported` is raised. There is no asset event.",
    explanation="The `extra` of an asset event can contain only JSON values.",
    fix="Convert the value first, with `int(...)`, `float(...)`, `str(...)` or `.tolist()`.",
    lesson=8,
)
def find_non_json_event_extras(context: ExceptionContext) -> Iterator[Match]:
    """Match an asset event whose `extra` cannot be encoded as JSON."""
    pattern = r"^NotImplementedError: Objects of type <class '(?P<type>[^']+)'> are not supported"
    if message_match := context.search_message(pattern):
        observation = f"Airflow cannot encode a value of type `{message_match['type']}`."
        yield Match(observation, context.location)


@EXCEPTION_RULES.register(
    "events-by-text",
    symptom="`Key should be either an asset ...`, or `key is of unknown type`.",
    explanation="Asset events are indexed by an `Asset` object, and not by the asset's name as a "
    "string.",
    fix='Use the `Asset` object or `Asset.ref(name="...")` as the index.',
    lesson=9,
)
def find_event_lookups_by_string(context: ExceptionContext) -> Iterator[Match]:
    """Match a lookup of asset events with a key that is not an asset."""
    return context.match_message(
        r"^TypeError.*(Key should be either an asset|key` is of unknown type)"
    )


@EXCEPTION_RULES.register(
    "inlet-not-declared",
    symptom="`KeyError: AssetUniqueKey(...)`.",
    explanation="`inlet_events` contains only the assets in the task's `inlets`. An asset in the "
    "DAG's `schedule` is not automatically an inlet.",
    fix="Add the asset to the task's `inlets`.",
    lesson=9,
)
def find_undeclared_inlets(context: ExceptionContext) -> Iterator[Match]:
    """Match a lookup of an asset that is not an inlet of the task."""
    pattern = r"^KeyError: Asset(?:UniqueKey|NameRef)\(name='(?P<name>[^']*)'"
    if message_match := context.search_message(pattern):
        observation = f"The asset `{message_match['name']}` is not an inlet of this task."
        yield Match(observation, context.location)


@EXCEPTION_RULES.register(
    "schedule-part",
    symptom="An error about `str` or `list` from a timetable that takes assets.",
    explanation="In a timetable that takes assets, `timetable=` takes a timetable object, and "
    "`assets=` takes one asset or one asset condition.",
    fix="Wrap a cron expression in `CronTriggerTimetable`, and combine assets with `&` or `|`.",
    lesson=12,
)
def find_invalid_timetable_arguments(context: ExceptionContext) -> Iterator[Match]:
    """Match a literal passed as `timetable=`, or a list passed as `assets=`, to a timetable."""
    if context.task_context or not context.search_message(r"'(str|list)' object|[Ss]erializ"):
        return
    module = context.module
    for keyword in filter_nodes(module.nodes, ast.keyword):
        callee = getattr(module.parents[keyword], "func", keyword.value)
        class_name = module.qualified_names.get(callee, "").rpartition(".")[2]
        is_literal_timetable = keyword.arg == "timetable" and isinstance(
            keyword.value, ast.Constant
        )
        is_asset_list = keyword.arg == "assets" and isinstance(keyword.value, ast.List)
        if is_literal_timetable and class_name.startswith("Asset"):
            yield Match(
                f"`{class_name}` received `{ast.unparse(keyword)}`.",
                module.get_location(keyword),
                explanation="`timetable=` takes a timetable object.",
                fix='Wrap the cron expression in `CronTriggerTimetable(..., timezone="UTC")`.',
            )
        elif is_asset_list and class_name.endswith("Timetable"):
            yield Match(
                f"`{class_name}` received a list for `assets=`.",
                module.get_location(keyword),
                explanation="`assets=` takes one asset or one asset condition.",
                fix="Combine the assets with `&` or `|`.",
            )


@EXCEPTION_RULES.register(
    "argument-under-asset",
    symptom="`TypeError: missing a required argument` for a `@task` function under `@asset`.",
    explanation="`@asset` calls a `@task` function with no arguments, so the function can have "
    "only parameters that are keys of the task context.",
    fix="Use keys of the task context, such as `ti` or `outlet_events`, as parameter names, or use "
    "`**context`.",
    lesson=10,
)
def find_unfilled_asset_task_parameters(context: ExceptionContext) -> Iterator[Match]:
    """Match a missing argument of a function that has both `@asset` and `@task`."""
    pattern = r"^TypeError: missing a required (keyword-only )?argument: '(?P<name>\w+)'"
    if not (message_match := context.search_message(pattern)):
        return
    parameter_name = message_match["name"]
    module = context.module
    for function in module.functions:
        if (
            module.has_decorator(function, "asset")
            and module.has_decorator(function, "task")
            and any(parameter.arg == parameter_name for parameter in function.args.args)
        ):
            yield Match(
                f"The parameter `{parameter_name}` received no value.",
                module.get_location(function),
            )


@EXCEPTION_RULES.register(
    "asset-wildcard-argument",
    symptom="`TypeError: wildcard '**context' is not supported`.",
    explanation="An `@asset` function cannot have the parameters `*args` or `**kwargs`.",
    fix="Use an ordinary parameter named `context`.",
    lesson=10,
)
def find_variadic_asset_parameters(context: ExceptionContext) -> Iterator[Match]:
    """Match an `@asset` function that has `*args` or `**kwargs`."""
    return context.match_message(r"^TypeError: wildcard")


@EXCEPTION_RULES.register(
    "asset-argument",
    symptom="`ASSET_NOT_FOUND`, before the code of an `@asset` function runs.",
    explanation="A parameter of the `@asset` function is not the name of an asset. Airflow treats "
    "each parameter without a default value as an asset name. The exceptions are `context`, "
    "`outlet_events` and, for a single asset, `self`.",
    fix="Give each parameter the name of an upstream asset. Get values such as `ti` from "
    "`context`. `@asset.multi` has no `self`, so refer to each outlet by its own name.",
    lesson=10,
)
def find_unknown_asset_parameters(context: ExceptionContext) -> Iterator[Match]:
    """Match an `@asset` function with a parameter that Airflow cannot resolve to an asset."""
    # A frame in dags/ means that the task's own code looked up the asset.
    if "asset" in context.operator.lower() and not context.failure.frames:
        yield from context.match_message("ASSET_NOT_FOUND")


@EXCEPTION_RULES.register(
    "asset-options",
    symptom="`TypeError` from `asset.__init__()`.",
    explanation="`@asset` requires `schedule=`, and does not accept task arguments such as "
    "`outlets` or `retries`.",
    fix="Write at least `@asset(schedule=None)`. Pass task arguments to a `@task` decorator below "
    "`@asset`. For several outlets, use `@asset.multi`.",
    lesson=10,
)
def find_invalid_asset_decorator_arguments(context: ExceptionContext) -> Iterator[Match]:
    """Match a missing or unknown argument of `@asset(...)`."""
    return context.match_message(r"^TypeError: asset\.__init__\(\)")


@EXCEPTION_RULES.register(
    "nested-asset",
    symptom="`ValueError: nested function not supported`.",
    explanation="An `@asset` function defines a DAG, and cannot be inside another function.",
    fix="Move the `@asset` function to the top level of the file.",
    lesson=10,
)
def find_nested_asset_functions(context: ExceptionContext) -> Iterator[Match]:
    """Match an `@asset` function that is defined inside another function."""
    return context.match_message(r"^ValueError: nested function not supported")


@EXCEPTION_RULES.register(
    "self-on-a-task",
    symptom="`TypeError: @task does not support methods`.",
    explanation="A `@task` function cannot have a parameter named `self`, even under `@asset`.",
    fix="Remove the parameter `self`. Under `@asset`, the function's name refers to the asset.",
    lesson=10,
)
def find_task_self_parameters(context: ExceptionContext) -> Iterator[Match]:
    """Match a `@task` function that has a `self` parameter."""
    return context.match_message(r"^TypeError: @task\S* does not support methods")


def _get_undefined_subprocess_name(context: ExceptionContext) -> str | None:
    """Return the name in a `NameError` from a virtualenv or external Python task, or None."""
    if not re.search(r"virtualenv|external_?python", context.operator, re.IGNORECASE):
        return None
    message_match = context.search_message(r"^NameError: name '(?P<name>\w+)'")
    return message_match["name"] if message_match else None


def _get_import_path(context: ExceptionContext, name: str) -> str | None:
    """Return the qualified name that the DAG file imports as `name`, or None."""
    for node, qualified_name in context.module.qualified_names.items():
        if isinstance(node, ast.Name) and node.id == name:
            return qualified_name
    return None


def _is_task_decorator(context: ExceptionContext, name: str) -> bool:
    """Return True if the DAG file imports Airflow's `task` decorator as `name`."""
    return bool(re.fullmatch(r"airflow\..*\btask", _get_import_path(context, name) or ""))


def _is_defined_outside_task(context: ExceptionContext, name: str) -> bool:
    """Return True if the DAG file imports, defines or assigns `name` outside the task function."""
    module = context.module
    if _get_import_path(context, name):
        return True
    if any(function.name == name for function in module.functions):
        return True
    task_function = context.task_context.function if context.task_context else None
    task_nodes = set(walk_scope(task_function)) if task_function else set()
    return any(
        node.id == name and isinstance(node.ctx, ast.Store) and node not in task_nodes
        for node in filter_nodes(module.nodes, ast.Name)
    )


@EXCEPTION_RULES.register(
    "name-left-behind",
    symptom="`NameError` in a virtualenv task, for a name that the DAG file defines.",
    explanation="Airflow sends only the source code of the task function to the other Python "
    "interpreter, so names from the rest of the DAG file do not exist there.",
    fix="Import or define the name inside the function, or pass the value as an argument.",
    lesson=5,
)
def find_globals_in_virtualenv_tasks(context: ExceptionContext) -> Iterator[Match]:
    """Match a name of the DAG file that a task in another Python interpreter cannot see."""
    undefined_name = _get_undefined_subprocess_name(context)
    if (
        undefined_name
        and _is_defined_outside_task(context, undefined_name)
        and not _is_task_decorator(context, undefined_name)
    ):
        yield Match(f"`{undefined_name}` is defined outside the task function.", context.location)


@EXCEPTION_RULES.register(
    "decorator-renamed",
    symptom="`NameError` in a virtualenv task, for the name of its own decorator.",
    explanation="Airflow removes the decorator from the source code that it sends to the other "
    "Python interpreter, but only if the decorator is written as `@task`.",
    fix="Import `task` without an alias.",
    lesson=5,
)
def find_aliased_task_decorators(context: ExceptionContext) -> Iterator[Match]:
    """Match an alias of `task` that stays in the source sent to another Python interpreter."""
    undefined_name = _get_undefined_subprocess_name(context)
    if undefined_name and _is_task_decorator(context, undefined_name):
        yield Match(f"The decorator `task` is imported as `{undefined_name}`.", context.location)


def get_unknown_decorator_name(context: ExceptionContext) -> str | None:
    """Return `name` if the exception says that `@task.name` does not exist, or else None."""
    message_match = context.search_message(r"task decorator '(?P<name>\w+)' not found")
    return message_match["name"] if message_match else None


@EXCEPTION_RULES.register(
    "unknown-decorator",
    symptom="`AttributeError: task decorator '...' not found`.",
    explanation="No installed provider package defines this task decorator.",
    fix="Check the spelling of the decorator name. If the name is correct, install the provider "
    "and restart Airflow.",
    lesson=4,
)
def find_unknown_task_decorators(context: ExceptionContext) -> Iterator[Match]:
    """Match a `@task.<name>` decorator that no provider registers."""
    if decorator_name := get_unknown_decorator_name(context):
        yield Match(f"`@task.{decorator_name}` does not exist.", context.location)
