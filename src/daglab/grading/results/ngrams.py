"""Converts answers and lessons to sets of token n-grams, which similarity.py compares."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Sequence
from functools import lru_cache

from daglab.analysis.sources import parse_python
from daglab.course import Course, cells
from daglab.course.models import WrittenQuestion
from daglab.grading.assignment import GradedItem
from daglab.grading.submissions.answers import Answer

NGRAM_LENGTH = 6  # tokens of code, or words of text

NGrams = frozenset[tuple[str, ...]]

_LAYOUT_TOKEN_TYPES = (
    tokenize.NL,
    tokenize.NEWLINE,
    tokenize.INDENT,
    tokenize.DEDENT,
    tokenize.ENDMARKER,
)


class _CodeNormalizer(ast.NodeTransformer):
    """Removes imports, docstrings, `print` calls and annotations. Renames each bound name to x."""

    def __init__(self, tree: ast.AST) -> None:
        self._bound_names = {name for node in ast.walk(tree) for name in _iter_bound_names(node)}

    def visit(self, node: ast.AST) -> ast.AST | None:
        """Return the normalized form of `node`."""
        if isinstance(node, ast.Import | ast.ImportFrom) or _is_docstring_or_print(node):
            return ast.Pass()
        if isinstance(node, ast.AnnAssign) and node.value:
            node = ast.Assign([node.target], node.value, lineno=0)
        for attribute in ("annotation", "returns"):
            if not isinstance(node, ast.AnnAssign) and hasattr(node, attribute):
                setattr(node, attribute, None)
        if not isinstance(node, ast.keyword):
            for attribute in ("id", "name", "arg"):
                if getattr(node, attribute, None) in self._bound_names:
                    setattr(node, attribute, "x")
        return self.generic_visit(node)


def _iter_bound_names(node: ast.AST) -> Iterator[str]:
    """Yield the variable, parameter, function or class name that `node` defines, if any."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.arg):
        yield node.arg
    elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
        yield node.name


def _is_docstring_or_print(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant() | ast.Call(ast.Name("print"))):
            return True
    return False


def _build_ngrams(tokens: Sequence[str]) -> NGrams:
    start_indexes = range(len(tokens) - NGRAM_LENGTH + 1)
    return frozenset(tuple(tokens[start : start + NGRAM_LENGTH]) for start in start_indexes)


@lru_cache(maxsize=4096)
def extract_code_ngrams(source: str) -> NGrams:
    """Return the n-grams of the normalized `source`, or an empty set if it is not valid Python."""
    tree = parse_python(source)
    if tree is None:
        return frozenset()
    try:
        normalized_source = ast.unparse(_CodeNormalizer(tree).generic_visit(tree))
        tokens = list(tokenize.generate_tokens(io.StringIO(normalized_source).readline))
    except RecursionError, ValueError, SyntaxError, tokenize.TokenError:
        return frozenset()
    token_text = " ".join(
        token.string
        for token in tokens
        if token.type not in _LAYOUT_TOKEN_TYPES and token.string != "pass"
    )
    # Split every string literal into words, so that f-strings and plain strings compare equally.
    return _build_ngrams(re.findall(r"\w+|[^\w\s'\"]", token_text))


def _extract_text_ngrams(text: str) -> NGrams:
    return _build_ngrams(re.findall(r"\w+", text.casefold()))


def extract_answer_ngrams(answer: Answer) -> NGrams:
    """Return the n-grams of the text and of all files of `answer`."""
    text_ngrams = _extract_text_ngrams(f"{answer.text} {answer.adjacent_text}")
    return text_ngrams.union(*map(extract_code_ngrams, answer.files.values()))


def extract_solution_ngrams(item: GradedItem) -> NGrams:
    """Return the n-grams of the solution of an exercise or a written question."""
    if isinstance(item, WrittenQuestion):
        return _extract_text_ngrams(item.solution)
    return extract_answer_ngrams(Answer(item.solution))


def extract_lesson_ngrams(course: Course, lesson: int) -> NGrams:
    """Return the n-grams of all cells in the notebooks of `lesson` and of earlier lessons."""
    paths = [path for number, path in course.notebook_paths.items() if number <= lesson]
    cell_sources = tuple(
        "".join(cell["source"]) for path in paths for cell in cells.read_notebook(path)["cells"]
    )
    return _extract_cell_ngrams(cell_sources)


@lru_cache(maxsize=32)
def _extract_cell_ngrams(cell_sources: tuple[str, ...]) -> NGrams:
    ngrams: set[tuple[str, ...]] = set()
    for cell_source in cell_sources:
        if dag_cell := cells.parse_dag_cell(cell_source):
            _, file_text = dag_cell
            ngrams |= extract_code_ngrams(file_text)
        else:
            ngrams |= _extract_text_ngrams(cell_source)
    return frozenset(ngrams)
