"""Finds the DAG definitions in a module, and the code that belongs to each."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from daglab.analysis.module import FunctionNode, Module, filter_nodes, get_string_value

_ASSET_CLASSES = ("Asset", "AssetAlias", "AssetAll", "AssetAny", "Dataset", "DatasetAlias", "ref")
_DAG_DECORATORS = ("dag", "asset", "multi")


class ScheduleKind(Enum):
    """The kind of the `schedule` argument of a DAG, according to static analysis."""

    PERIODIC = auto()  # a cron expression or a timedelta, for which Airflow chooses the timetable
    ASSETS = auto()
    OTHER = auto()  # including a schedule that static analysis cannot determine


def get_airflow_name(module: Module, node: ast.expr) -> str:
    """Return the last component of the Airflow name that `node` refers to, or else ""."""
    qualified_name = module.qualified_names.get(node, "")
    return qualified_name.rpartition(".")[2] if qualified_name.startswith("airflow.") else ""


def get_top_level_bindings(module: Module) -> dict[str, ast.AST]:
    """Return the value or function of each top-level name that `module` binds exactly once."""
    values_by_name: dict[str, list[ast.AST]] = {}
    for node in module.tree.body:
        if isinstance(node, FunctionNode):
            values_by_name.setdefault(node.name, []).append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in targets:
                values_by_name.setdefault(ast.unparse(target), []).append(node.value)
    return {name: values[0] for name, values in values_by_name.items() if len(values) == 1}


def find_reachable_nodes(module: Module, roots: Iterable[ast.AST]) -> set[ast.AST]:
    """Return the nodes under `roots` and under the top-level names that they use, transitively."""
    unvisited_bindings = get_top_level_bindings(module)
    reachable_nodes: set[ast.AST] = set()
    pending_nodes = list(roots)
    while pending_nodes:
        for node in ast.walk(pending_nodes.pop()):
            reachable_nodes.add(node)
            if isinstance(node, ast.Name) and node.id in unvisited_bindings:
                pending_nodes.append(unvisited_bindings.pop(node.id))
    return reachable_nodes


@dataclass(eq=False)
class DagDefinition:
    """One `DAG(...)`, `@dag(...)` or `@asset(...)` call, and the code that defines its tasks."""

    module: Module
    call: ast.Call
    bodies: list[ast.AST]

    def get_argument(self, *names: str) -> ast.expr | None:
        """Return the value of the first keyword argument that has one of `names`."""
        return next((keyword.value for keyword in self.call.keywords if keyword.arg in names), None)

    @property
    def has_unpacked_arguments(self) -> bool:
        """Whether the call has a `**mapping` argument, whose keys are unknown."""
        return any(keyword.arg is None for keyword in self.call.keywords)

    @cached_property
    def dag_id(self) -> str | None:
        """The DAG id, or None if it is computed at parse time."""
        if argument := self.get_argument("dag_id") or next(iter(self.call.args), None):
            return get_string_value(self._resolve_value(argument))
        return next((body.name for body in self.bodies if isinstance(body, FunctionNode)), None)

    @property
    def description(self) -> str:
        """A noun phrase that identifies the DAG in a message."""
        return f"DAG `{self.dag_id}`" if self.dag_id else f"the DAG on line {self.call.lineno}"

    @cached_property
    def nodes(self) -> set[ast.AST]:
        """The nodes of the definition, and of the top-level names that it uses."""
        return find_reachable_nodes(self.module, [self.call, *self.bodies])

    @property
    def schedule(self) -> ast.expr | None:
        """The `schedule` argument, or Airflow 2's `schedule_interval`."""
        return self.get_argument("schedule", "schedule_interval")

    @cached_property
    def schedule_kind(self) -> ScheduleKind:
        """Whether the `schedule` argument is periodic, asset-aware or neither."""
        schedule_value = self._resolve_value(self.schedule)
        if (expression := get_string_value(schedule_value)) is not None:
            return (
                ScheduleKind.OTHER
                if expression in ("@once", "@continuous")
                else ScheduleKind.PERIODIC
            )
        if isinstance(schedule_value, ast.Call):
            if self.module.qualified_names.get(schedule_value.func, "").endswith(
                ("delta", ".duration")
            ):
                return ScheduleKind.PERIODIC
            if get_airflow_name(self.module, schedule_value.func) in _ASSET_CLASSES:
                return ScheduleKind.ASSETS
        is_asset_list = isinstance(schedule_value, ast.List | ast.Tuple) and bool(
            schedule_value.elts
        )
        is_asset_condition = isinstance(getattr(schedule_value, "op", None), ast.BitAnd | ast.BitOr)
        return ScheduleKind.ASSETS if is_asset_list or is_asset_condition else ScheduleKind.OTHER

    def _resolve_value(self, node: ast.expr | None) -> ast.AST | None:
        """Return the top-level value that `node` names, or `node` itself if it is not a name."""
        if isinstance(node, ast.Name):
            return get_top_level_bindings(self.module).get(node.id)
        return node


def find_dag_definitions(module: Module) -> Iterator[DagDefinition]:
    """Yield the DAGs that `module` defines with a decorator or with `DAG(...)`."""
    for function in module.functions:
        for decorator in function.decorator_list:
            if isinstance(decorator, ast.Call):
                call = decorator
            else:
                call = ast.copy_location(ast.Call(decorator, [], []), decorator)
            if get_airflow_name(module, call.func) in _DAG_DECORATORS:
                yield DagDefinition(module, call, [function])
    for call in filter_nodes(module.nodes, ast.Call):
        if get_airflow_name(module, call.func) == "DAG":
            yield DagDefinition(module, call, list(_find_dag_bodies(module, call)))


def _find_dag_bodies(module: Module, call: ast.Call) -> Iterator[ast.AST]:
    """Yield the code that adds tasks to the DAG that `call` creates.

    That is the `with DAG(...):` block or, after `dag = DAG(...)`, each `with dag:` block and each
    call with `dag=dag`.
    """
    parent = module.parents[call]
    if isinstance(parent, ast.withitem):
        yield module.parents[parent]
    elif isinstance(parent, ast.Assign):
        variable_name = ast.unparse(parent.targets[0])
        references = [
            node for node in filter_nodes(module.nodes, ast.Name) if node.id == variable_name
        ]
        assignment_count = sum(isinstance(node.ctx, ast.Store) for node in references)
        if assignment_count > 1:
            return
        for reference in references:
            reference_parent = module.parents[reference]
            if isinstance(reference_parent, ast.withitem | ast.keyword):
                body = module.parents[reference_parent]
                body_parent = module.parents[body]
                is_decorator = body in getattr(body_parent, "decorator_list", ())
                yield body_parent if is_decorator else body
