"""Finds uses of the task context, of XCom and of the metadata database in Python code."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from daglab.analysis.dag_definitions import (
    DagDefinition,
    find_dag_definitions,
    find_reachable_nodes,
    get_airflow_name,
)
from daglab.analysis.module import FunctionNode, Module, filter_nodes, get_string_value, list_names
from daglab.analysis.usage_models import (
    XCOM_PULL_POSITIONAL_PARAMETERS,
    ContextRead,
    DatabaseAccess,
    Usage,
    XComPullCall,
)

_DATABASE_ACCESS_PATTERN = re.compile(
    r"airflow\.(?:.*\.)?(create_session|provide_session|settings\.Session|DagRun\.find"
    r"|DagModel\.get_\w+)"
)
_GUARD_NODE_TYPES = (ast.If, ast.IfExp, ast.Try, ast.BoolOp)


class ModuleAnalyzer:
    """Determines which code of `module` belongs to which DAG, and which code runs in a task."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.dag_definitions = list(find_dag_definitions(module))

    def list_containing_dags(self, node: ast.AST) -> list[DagDefinition]:
        """Return the DAG definitions from which `node` is reachable."""
        return [dag for dag in self.dag_definitions if node in dag.nodes]

    def get_enclosing_function(self, node: ast.AST) -> FunctionNode | None:
        """Return the innermost function whose body contains `node`."""
        child = node
        for ancestor in self.module.iter_ancestors(node):
            if isinstance(ancestor, FunctionNode) and child in ancestor.body:
                return ancestor
            child = ancestor
        return None

    @cached_property
    def task_functions(self) -> list[FunctionNode]:
        """The functions that have a task decorator or are an operator's `python_callable`."""
        callable_names = {
            ast.unparse(keyword.value)
            for keyword in filter_nodes(self.module.nodes, ast.keyword)
            if keyword.arg == "python_callable"
        }
        return [
            function
            for function in self.module.functions
            if function.name in callable_names
            or self.module.has_decorator(function, "task", "asset")
        ]

    @cached_property
    def task_nodes(self) -> set[ast.AST]:
        """The nodes that tasks execute, including the module's functions that they refer to."""
        operator_methods = list(filter(self._is_operator_entry_point, self.module.functions))
        statements = (
            node for function in self.task_functions + operator_methods for node in function.body
        )
        return find_reachable_nodes(self.module, statements)

    def find_usages(self) -> Iterator[Usage]:
        """Yield each context read, `xcom_pull` call and metadata database access in the module."""
        for function in self.task_functions:
            yield from self._find_context_parameters(function)
        for node in self.module.nodes:
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
                is_optional = self._is_guarded(node)
                yield from self._find_context_read(node.value, node.slice, is_optional)
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                if node.func.attr == "get" and node.args:
                    mapping, key = node.func.value, node.args[0]
                    yield from self._find_context_read(mapping, key, is_optional=True)
                elif node.func.attr in ("xcom_pull", "axcom_pull"):
                    yield from self._find_xcom_pull(node)
        for node, qualified_name in self.module.qualified_names.items():
            if match := _DATABASE_ACCESS_PATTERN.fullmatch(qualified_name):
                yield DatabaseAccess(**self._get_usage_fields(node), name=match[1])

    @cached_property
    def _calls(self) -> list[ast.Call]:
        return filter_nodes(self.module.nodes, ast.Call)

    def _get_usage_fields(self, node: ast.AST) -> dict[str, Any]:
        """Return the fields of the `Usage` base class for `node`."""
        return {
            "location": self.module.get_location(node),
            "is_in_task": node in self.task_nodes,
            "dags": self.list_containing_dags(node),
        }

    def _is_operator_entry_point(self, function: FunctionNode) -> bool:
        """Return True if `function` is an `execute` or `poke` method that takes `context`."""
        takes_context = any(parameter.arg == "context" for parameter in function.args.args)
        is_method = isinstance(self.module.parents[function], ast.ClassDef)
        return is_method and takes_context and function.name in ("execute", "poke")

    def _is_guarded(self, node: ast.expr) -> bool:
        """Return True if `node` is under a condition or a `try`, or after a `return` or `raise`."""
        function = self.get_enclosing_function(node)
        if function is None:
            return False
        function_nodes = set(ast.walk(function))
        ancestors = function_nodes.intersection(self.module.iter_ancestors(node))
        if any(isinstance(ancestor, _GUARD_NODE_TYPES) for ancestor in ancestors):
            return True
        return any(
            isinstance(statement, ast.Return | ast.Raise) and statement.lineno < node.lineno
            for statement in function_nodes
        )

    def _find_context_parameters(self, function: FunctionNode) -> Iterator[ContextRead]:
        """Yield the parameters of `function` that no call passes, as task context reads."""
        if self.module.has_decorator(function, "asset"):  # each parameter names an asset
            return
        signature = function.args
        required_count = len(signature.args) - len(signature.defaults)
        has_default_by_parameter = {
            parameter: index >= required_count for index, parameter in enumerate(signature.args)
        }
        for parameter, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
            has_default_by_parameter[parameter] = default is not None
        for index, (parameter, is_optional) in enumerate(has_default_by_parameter.items()):
            if not self._is_possibly_passed(function, parameter.arg, index):
                usage_fields: dict[str, Any] = self._get_usage_fields(parameter) | {
                    "is_in_task": True
                }
                yield ContextRead(**usage_fields, key=parameter.arg, is_optional=is_optional)

    def _is_possibly_passed(
        self, function: FunctionNode, parameter_name: str, index: int | None = None
    ) -> bool:
        """Return True if a call may pass `parameter_name`, at `index`, to `function`."""
        calls = [call for call in self._calls if function.name in _list_callee_names(call)]
        if not calls:  # another file calls the function, with unknown arguments
            return True
        return any(_can_pass_argument(call, parameter_name, index) for call in calls)

    def _find_context_read(
        self, mapping: ast.expr, key_node: ast.expr, is_optional: bool
    ) -> Iterator[ContextRead]:
        """Yield a read if `mapping` is the task context and `key_node` is a string literal."""
        if (key := get_string_value(key_node)) and self._is_context(mapping, key):
            yield ContextRead(**self._get_usage_fields(key_node), key=key, is_optional=is_optional)

    def _is_context(self, mapping: ast.expr, key: str) -> bool:
        """Return True if looking up `key` in `mapping` reads the task context."""
        if isinstance(mapping, ast.Call):
            return get_airflow_name(self.module, mapping.func) == "get_current_context"
        if not isinstance(mapping, ast.Name):
            return False
        function = self.get_enclosing_function(mapping)
        if function is None:
            return False
        for assignment in filter_nodes(ast.walk(function), ast.Assign):
            if mapping.id in map(ast.unparse, assignment.targets):
                assigned_value = assignment.value
                return isinstance(assigned_value, ast.Call) and self._is_context(
                    assigned_value, key
                )
        is_kwargs = function.args.kwarg is not None and function.args.kwarg.arg == mapping.id
        if is_kwargs and function in self.task_functions:
            return not self._is_possibly_passed(function, key)
        parameter_names = {node.arg for node in filter_nodes(ast.walk(function.args), ast.arg)}
        is_context_parameter = mapping.id == "context" and "context" in parameter_names
        return is_context_parameter and "airflow" in self.module.text

    def _find_xcom_pull(self, call: ast.Call) -> Iterator[XComPullCall]:
        """Yield `call`, unless its arguments are unknown or it may read its own task's XCom."""
        has_unpacked_kwargs = any(keyword.arg is None for keyword in call.keywords)
        if has_unpacked_kwargs or any(isinstance(value, ast.Starred) for value in call.args):
            return
        argument_nodes = dict(zip(XCOM_PULL_POSITIONAL_PARAMETERS, call.args, strict=False))
        argument_nodes |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        arguments = {
            name: get_string_value(value)
            for name, value in argument_nodes.items()
            if ast.unparse(value) != "None"
        }
        function = self.get_enclosing_function(call)
        function_nodes = find_reachable_nodes(self.module, function.body) if function else set()
        has_push = any(getattr(node, "attr", "").endswith("xcom_push") for node in function_nodes)
        if "task_ids" in arguments or not has_push:
            yield XComPullCall(**self._get_usage_fields(call), arguments=arguments)


def _list_callee_names(call: ast.Call) -> set[str]:
    """Return the names of the functions that may receive the arguments of `call`.

    This finds `f` in `f(...)`, in `f.override()(...)` and in `python_callable=f`.
    """
    callables = [keyword.value for keyword in call.keywords if keyword.arg == "python_callable"]
    return list_names(node for callee in (call.func, *callables) for node in ast.walk(callee))


def _can_pass_argument(call: ast.Call, parameter_name: str, index: int | None) -> bool:
    """Return True if `call` may pass a value to `parameter_name` at position `index`."""
    if index is not None and len(call.args) > index:
        return True
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return True
    if getattr(call.func, "attr", "") == "expand_kwargs":
        return True
    for keyword in call.keywords:
        if keyword.arg in (parameter_name, None, "op_args"):
            return True
        if keyword.arg == "op_kwargs":
            if not isinstance(keyword.value, ast.Dict):
                return True
            # A key that is not a string literal can be any name.
            if any(get_string_value(key) in (parameter_name, None) for key in keyword.value.keys):
                return True
    return False
