"""Finds uses of the task context and of XCom in Jinja templates."""

import ast
from collections.abc import Callable, Iterator
from functools import partial

import jinja2
from jinja2 import nodes

from daglab.analysis.dag_definitions import DagDefinition, get_airflow_name
from daglab.analysis.module import Module, filter_nodes, get_string_value
from daglab.analysis.python_usages import ModuleAnalyzer
from daglab.analysis.usage_models import (
    XCOM_PULL_POSITIONAL_PARAMETERS,
    ContextRead,
    Usage,
    XComPullCall,
)
from daglab.trace_models import SourceLocation

_JINJA_PARSER = jinja2.Environment(extensions=["jinja2.ext.do"])  # never renders
_DOCUMENTATION_FIELDS = ("doc", "doc_md", "description")

# Maps a line number in a template, and a token on that line, to a location in the source file.
type _Locator = Callable[[int, str], SourceLocation]


def find_usages_in_file(file: str, text: str, dags: list[DagDefinition]) -> Iterator[Usage]:
    """Yield the usages in `text`, the content of the template `file` that `dags` refer to."""
    return _find_usages(text, lambda line, _token: (file, line), dags)


def find_usages_in_strings(analyzer: ModuleAnalyzer) -> Iterator[Usage]:
    """Yield the usages in the string literals of `analyzer.module` that Airflow may render."""
    for literal in filter_nodes(analyzer.module.nodes, ast.Constant):
        text = get_string_value(literal) or ""
        has_jinja_syntax = "{{" in text or "{%" in text
        if has_jinja_syntax and _is_renderable(analyzer, literal):
            locate_token = partial(_locate_token, analyzer.module, literal)
            yield from _find_usages(text, locate_token, analyzer.list_containing_dags(literal))


def _is_renderable(analyzer: ModuleAnalyzer, literal: ast.Constant) -> bool:
    """Return False for documentation, `literal(...)`, and strings inside a non-Bash task."""
    module = analyzer.module
    if isinstance(module.parents[literal], ast.Expr):
        return False
    for ancestor in module.iter_ancestors(literal):
        target_names = [getattr(ancestor, "arg", None) or ""]
        if isinstance(ancestor, ast.Assign):
            target_names += map(ast.unparse, ancestor.targets)
        if any(name.rpartition(".")[2] in _DOCUMENTATION_FIELDS for name in target_names):
            return False
        if isinstance(ancestor, ast.Call) and get_airflow_name(module, ancestor.func) == "literal":
            return False
    function = analyzer.get_enclosing_function(literal)
    if function is None or literal not in analyzer.task_nodes:
        return True
    return module.has_decorator(function, "bash")


def _locate_token(
    module: Module, literal: ast.Constant, template_line: int, token: str
) -> SourceLocation:
    """Return the source line of `literal` that contains `token`.

    Escapes and implicit concatenation shift the line numbers of a string, so `template_line` only
    gives the line at which the search starts.
    """
    source_lines = module.text.split("\n")
    first_line = literal.lineno
    end_line = (literal.end_lineno or first_line) + 1
    estimated_line = first_line + template_line - 1
    for line_number in (*range(estimated_line, end_line), *range(first_line, end_line)):
        if token in source_lines[line_number - 1]:
            return module.file, line_number
    return module.file, first_line


def _find_usages(text: str, locate_token: _Locator, dags: list[DagDefinition]) -> Iterator[Usage]:
    """Yield the context reads and `xcom_pull` calls in `text`, or nothing if it is not Jinja."""
    try:
        template = _JINJA_PARSER.parse(text)
    except jinja2.TemplateSyntaxError, RecursionError:
        return
    variables = list(template.find_all(nodes.Name))
    assigned_names = {variable.name for variable in variables if variable.ctx != "load"}
    guarded_names = _list_guarded_names(template)
    for variable in variables:
        if variable.name not in assigned_names:
            yield ContextRead(
                location=locate_token(variable.lineno, variable.name),
                is_in_task=bool(dags),
                dags=dags,
                key=variable.name,
                is_optional=variable.name in guarded_names,
            )
    for call in template.find_all(nodes.Call):
        if getattr(call.node, "attr", "") != "xcom_pull" or call.dyn_args or call.dyn_kwargs:
            continue
        argument_nodes = dict(zip(XCOM_PULL_POSITIONAL_PARAMETERS, call.args, strict=False))
        argument_nodes |= {keyword.key: keyword.value for keyword in call.kwargs}
        yield XComPullCall(
            location=locate_token(call.lineno, "xcom_pull"),
            is_in_task=bool(dags),
            dags=dags,
            arguments={name: getattr(node, "value", None) for name, node in argument_nodes.items()},
        )


def _list_guarded_names(template: nodes.Template) -> set[str]:
    """Return the variables that `template` uses in a test, a `default` filter or an `if`."""
    guard_nodes: list[nodes.Node] = list(template.find_all((nodes.Test, nodes.If, nodes.CondExpr)))
    guard_nodes += (
        node for node in template.find_all(nodes.Filter) if node.name in ("default", "d")
    )
    return {variable.name for guard in guard_nodes for variable in guard.find_all(nodes.Name)}
