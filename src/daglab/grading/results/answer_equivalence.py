"""Decides whether two versions of an answer differ only in whitespace and comments."""

import ast
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from daglab.analysis.sources import parse_python
from daglab.grading.submissions.answers import Answer


class NormalizedAnswer(NamedTuple):
    """The content of an answer without whitespace and comments. It is compared, never stored."""

    files: tuple[tuple[str, str], ...]  # (file name, normalized source), sorted by file name
    text: str
    adjacent_text: str


def normalize_answer(answer: Answer) -> NormalizedAnswer:
    """Return a hashable value that is equal for answers that differ in whitespace or comments."""
    files = tuple(
        (file_name, _normalize_file(file_name, source))
        for file_name, source in sorted(answer.files.items())
    )
    return NormalizedAnswer(
        files, _collapse_whitespace(answer.text), _collapse_whitespace(answer.adjacent_text)
    )


@lru_cache(maxsize=4096)
def _normalize_file(file_name: str, source: str) -> str:
    """Return the syntax tree of a Python file as text, or else the source in normal spacing."""
    if not file_name.endswith(".py"):
        return _collapse_whitespace(source)
    if tree := parse_python(source):
        with suppress(RecursionError):
            return ast.dump(tree)
    # Invalid Python has no syntax tree. Keep its indentation, which may be the syntax error.
    code_lines = (line.partition("#")[0].rstrip() for line in source.splitlines())
    return "\n".join(_collapse_inner_whitespace(line) for line in code_lines if line)


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _collapse_inner_whitespace(line: str) -> str:
    indentation = line.removesuffix(line.lstrip())
    return indentation + _collapse_whitespace(line)
