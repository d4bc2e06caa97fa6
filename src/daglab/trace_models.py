"""The records of parses and task instances. Airflow writes them, and the diagnostics read them."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

SourceLocation = tuple[str, int]  # path relative to dags/, and line number
MAX_ITEMS = 40  # in each list of a record
DATE_KEYS_PATTERN = (
    r"ds|ts|ds_nodash|ts_nodash\w*|logical_date|data_interval_start|data_interval_end"
)
_CONTEXT_KEYS_PATTERN = rf"{DATE_KEYS_PATTERN}|run_id|params|var|macros|ti|task_instance|dag_run"
# Matches only expressions that start with an Airflow context key. Others may be for another tool.
JINJA_EXPRESSION_PATTERN = re.compile(rf"\{{\{{\s*(?:{_CONTEXT_KEYS_PATTERN})\b[^{{}}]*\}}\}}")


@dataclass
class XComPull:
    """An XCom read: by `xcom_pull` in code or in a template, or to resolve a task's argument."""

    location: SourceLocation | None
    is_for_argument: bool
    task_ids: list[str] | None
    key: str | None
    dag_id: str | None
    run_id: str | None
    include_prior_dates: bool
    has_map_indexes: bool
    has_default: bool
    value_repr: str
    is_empty: bool  # no XCom matched
    is_list: bool
    is_default: bool  # the call returned its `default` argument


@dataclass
class VariableRead:
    """A call of `Variable.get`. The value is never recorded."""

    location: SourceLocation | None
    key: str
    exists: bool
    has_default: bool


@dataclass
class AssetEventsRead:
    """A lookup in `inlet_events` or in `triggering_asset_events`."""

    location: SourceLocation | None
    is_inlet_events: bool
    asset: str
    count: int | None  # None if the task never fetched the events
    is_by_index: bool = False
    # The assets that have an `extra`, while one of their events has none.
    assets_with_empty_event_extra: list[str] = field(default_factory=list)


@dataclass
class DagRunCountRead:
    """A count of another DAG's runs or task instances, as ExternalTaskSensor requests it."""

    dag_id: str
    logical_dates: list[str | None]
    count: int


@dataclass
class OutletMetadata:
    """A `Metadata` object that a task created, or an entry of `outlet_events` that it set."""

    location: SourceLocation | None
    asset: str
    extra_keys: list[str]
    is_metadata: bool
    alias: str | None = None
    is_delivered: bool = True  # the keys reached `outlet_events`


class UnresolvedKind(StrEnum):
    """The type of an `UnresolvedValue`. Each value is the term that messages use."""

    XCOM_ARG = "XComArg"
    TASK_GROUP = "task group"
    TASK_FUNCTION = "task function"
    OPERATOR = "operator"


@dataclass
class UnresolvedValue:
    """A DAG-building object that a task received in place of data."""

    name: str  # of the argument or variable
    kind: UnresolvedKind
    source_id: str  # the id of the task or task group
    is_argument: bool


@dataclass
class TaskRecord:
    """What one try of a task instance received and did."""

    is_rendered: bool = False  # its templates were rendered, and its code started
    templates: dict[str, str] = field(default_factory=dict)  # by field; only if rendering failed
    context_keys: list[str] = field(default_factory=list)  # only after a failure
    arguments: dict[str, str] = field(default_factory=dict)  # parameter name -> repr
    context_arguments: list[str] = field(default_factory=list)  # not passed by the DAG
    xcom_pulls: list[XComPull] = field(default_factory=list)
    variable_reads: list[VariableRead] = field(default_factory=list)
    event_reads: list[AssetEventsRead] = field(default_factory=list)
    run_count_reads: list[DagRunCountRead] = field(default_factory=list)
    outlet_metadata: list[OutletMetadata] = field(default_factory=list)
    unresolved_values: list[UnresolvedValue] = field(default_factory=list)
    # Operator attribute -> a Jinja expression that it still contained after rendering.
    unrendered_fields: dict[str, str] = field(default_factory=dict)
    # The location and task id of each call of a `@task` function at run time.
    task_calls: list[tuple[SourceLocation, str]] = field(default_factory=list)
    # Path in dags/ -> line numbers. None if the trace is incomplete.
    executed_lines: dict[str, list[int]] | None = None
    last_line: int | None = None  # the last executed line of the task's function
    # Variable name -> repr, in the innermost frame in dags/ at the time of a failure.
    local_values: dict[str, str] = field(default_factory=dict)
    # The keys of `local_values` whose value is the task context.
    context_variable_names: list[str] = field(default_factory=list)


@dataclass
class ParsedTask:
    """What a task declares when its DAG file is parsed."""

    function_location: SourceLocation | None  # the function's first line, including decorators
    is_branch: bool
    is_short_circuit: bool
    is_teardown: bool
    is_asset: bool  # it is an `@asset` function
    multiple_outputs: bool
    do_xcom_push: bool
    argument_task_ids: list[str]  # the tasks whose results are its arguments
    outlet_aliases: list[str]
    non_asset_entries: dict[str, str]  # "inlets" or "outlets" -> repr of an entry that is no asset
    asset_arguments: list[str]
    template_extensions: list[str]  # a template field with such a suffix names a template file
    template_text: str  # the Jinja tags in all of its template fields
    uses_pandas: bool = False  # its function refers to pandas or Parquet
    response_timeout_seconds: float = 0  # for human input; 0 means no timeout
    on_failure_fail_dagrun: bool = False


@dataclass
class ParseTimeBoolUse:
    """A truth test or comparison of an XComArg or an asset while a DAG file was parsed."""

    location: SourceLocation
    name: str  # the task id or the asset name
    is_asset: bool
    asset_names: dict[str, str] = field(default_factory=dict)  # variable in scope -> asset name


@dataclass
class AssetDependency:
    """An asset in a DAG's schedule. A reference has either a name or a URI; the other is empty."""

    name: str
    uri: str
    is_reference: bool


@dataclass
class ScheduleRecord:
    """The assets that a DAG's schedule depends on."""

    file: str  # path relative to dags/
    dependencies: list[AssetDependency]
    batch_asset_events: bool
    bool_uses: list[ParseTimeBoolUse]  # of assets, anywhere in the DAG file
    asset_function_inlets: list[AssetDependency] = field(default_factory=list)


@dataclass
class DagRecord:
    """What a DAG declares when its file is parsed."""

    tasks: dict[str, ParsedTask]  # by task id
    bool_uses: list[ParseTimeBoolUse]  # of XComArgs, anywhere in the DAG file
    tasks_without_dag: list[str]  # task ids, anywhere in the DAG file
    # Each key of `default_args` that no operator accepts -> whether `DAG` accepts it.
    ignored_default_args: dict[str, bool]


@dataclass
class Records:
    """The records that one request to the plugin returns."""

    dags: dict[str, DagRecord] = field(default_factory=dict)  # by DAG id
    tasks: dict[str, TaskRecord] = field(default_factory=dict)  # by task instance id
    schedules: dict[str, ScheduleRecord] = field(default_factory=dict)  # by DAG id
