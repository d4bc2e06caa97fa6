"""Mutation testing of checks: generates mutants of the solution lines that the starter lacks."""

import ast
import copy
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

from pydantic import RootModel

from daglab.authoring.proofs import Answer
from daglab.course import Course
from daglab.course.models import Exercise
from daglab.toml_loader import read_toml

Mutation = tuple[str, ast.AST]  # its name, which harmless.toml uses, and the replacement node

_MAX_LABEL_LENGTH = 50
_OPERATOR_PAIRS = (
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.In, ast.NotIn),
    (ast.Is, ast.IsNot),
)
_OPERATOR_REPLACEMENTS: dict[type, type] = dict(_OPERATOR_PAIRS) | {
    second: first for first, second in _OPERATOR_PAIRS
}
_REMOVABLE_STATEMENTS = (
    ast.Expr,
    ast.Assign,
    ast.AugAssign,
    ast.Return,
    ast.Raise,
    ast.Continue,
    ast.Break,
)


def _format_label(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0][:_MAX_LABEL_LENGTH]


def _mutate_constant(value: str | float) -> str | float:
    if isinstance(value, str):
        return f"{value}x"
    if isinstance(value, bool):
        return not value
    return value + 1


def _generate_mutations(node: ast.AST) -> Iterator[Mutation]:
    """Yield the name and the replacement node of each mutation that applies to `node`."""
    if isinstance(node, ast.Compare):
        for index, operator in enumerate(node.ops):
            comparison = copy.deepcopy(node)
            comparison.ops[index] = _OPERATOR_REPLACEMENTS[type(operator)]()
            yield f"flip to {_format_label(comparison)}", comparison
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float | str):
        yield f"change {_format_label(node)}", ast.Constant(_mutate_constant(node.value))
    elif isinstance(node, ast.Call):
        for index, keyword in enumerate(node.keywords):
            call = copy.deepcopy(node)
            del call.keywords[index]
            yield f"drop {keyword.arg or '**'} of {_format_label(node.func)}", call
        if len(node.args) > 1:
            call = copy.deepcopy(node)
            call.args.pop()
            yield f"drop the last argument of {_format_label(node.func)}", call
    elif isinstance(node, _REMOVABLE_STATEMENTS):
        yield f"drop {_format_label(node)}", ast.Pass()


def _find_changed_lines(starter: str, solution: str) -> set[int]:
    """Return the 1-based numbers of the lines of `solution` that differ from `starter`."""
    starter_lines = [line.strip() for line in starter.splitlines()]
    solution_lines = [line.strip() for line in solution.splitlines()]
    matcher = SequenceMatcher(None, starter_lines, solution_lines, autojunk=False)
    return {
        index + 1
        for operation, _, _, start, end in matcher.get_opcodes()
        if operation != "equal"
        for index in range(start, end)
    }


def _list_mutable_nodes(tree: ast.Module, line_numbers: set[int]) -> list[ast.AST]:
    """Return the nodes that start on `line_numbers`, in source order, without docstrings."""
    nodes = [node for node in ast.walk(tree) if getattr(node, "lineno", 0) in line_numbers]
    nodes.sort(key=lambda node: (vars(node)["lineno"], vars(node)["col_offset"]))
    docstring_nodes: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            docstring_nodes |= {node, node.value}
    return [node for node in nodes if node not in docstring_nodes]


def _unparse_with_replacement(tree: ast.Module, node: ast.AST, replacement: ast.AST) -> str:
    # deepcopy treats an entry of its memo as the finished copy of that object.
    return ast.unparse(copy.deepcopy(tree, memo={id(node): replacement})) + "\n"


def generate_mutants(exercise: Exercise) -> Iterator[Answer]:
    """Yield one answer per mutation of the solution. A repeated name gets a suffix such as "#2"."""
    name_counts: Counter[str] = Counter()
    for file_name, source in exercise.solution.items():
        if not file_name.endswith(".py"):
            continue
        tree = ast.parse(source)
        changed_lines = _find_changed_lines(exercise.starter[file_name], source)
        for node in _list_mutable_nodes(tree, changed_lines):
            for mutation_name, replacement in _generate_mutations(node):
                name_counts[mutation_name] += 1
                unique_name = (
                    mutation_name
                    if name_counts[mutation_name] == 1
                    else f"{mutation_name} #{name_counts[mutation_name]}"
                )
                mutated_source = _unparse_with_replacement(tree, node, replacement)
                yield Answer(exercise.id, unique_name, files={file_name: mutated_source})


def read_equivalent_mutations(course: Course, exercise: Exercise) -> dict[str, str]:
    """Return the mutations in harmless.toml: name -> why the mutant is still a correct answer."""
    reasons_by_mutation: dict[str, str] = {}
    for directory in course.list_lesson_directories(exercise.lesson):
        tables_by_exercise = read_toml(
            directory / "harmless.toml", RootModel[dict[str, dict[str, str]]]
        ).root
        reasons_by_mutation |= tables_by_exercise.get(str(exercise.number), {})
    return reasons_by_mutation
