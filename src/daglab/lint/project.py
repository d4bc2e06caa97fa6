"""The input of the lint rules: the source of a directory, and Airflow's parse results for it."""

import ast
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath

from daglab.analysis.dag_definitions import DagDefinition, ScheduleKind
from daglab.analysis.jinja_usages import find_usages_in_file, find_usages_in_strings
from daglab.analysis.module import Module, get_string_value
from daglab.analysis.python_usages import ModuleAnalyzer
from daglab.analysis.usage_models import Usage
from daglab.lint.parse_results import ParseResults
from daglab.trace_models import SourceLocation

TEMPLATE_EXTENSIONS = (".sql", ".hql", ".sh", ".bash", ".j2", ".jinja", ".jinja2")
MAX_TEMPLATE_BYTES = 1_000_000  # a larger .sql file is probably a database dump


class Project:
    """The files in `directory`, analyzed statically, and Airflow's `parse_results` for them."""

    def __init__(self, directory: Path, parse_results: ParseResults) -> None:
        self.directory = directory
        self.parse_results = parse_results
        self.files = sorted(
            path.relative_to(directory).as_posix()
            for path in directory.rglob("*")
            if path.is_file()
        )
        self.analyzers = {
            file: ModuleAnalyzer(Module(file, self._read_text(file)))
            for file in self.files
            if file.endswith(".py") and file not in parse_results.ignored_files
        }
        self.dag_definitions = [
            dag for analyzer in self.analyzers.values() for dag in analyzer.dag_definitions
        ]

    def list_usages[T: Usage](self, usage_type: type[T]) -> list[T]:
        """Return the usages of `usage_type` in all Python files and template files."""
        return [usage for usage in self._usages if isinstance(usage, usage_type)]

    @cached_property
    def user_macro_names(self) -> set[str]:
        """The names that `user_defined_macros` may define: all dict keys in files that use it."""
        return {
            key
            for analyzer in self.analyzers.values()
            if "user_defined_macros" in analyzer.module.text
            for key in _iter_dict_keys(analyzer.module)
        }

    def is_asset_triggered(self, dag: DagDefinition) -> bool:
        """Return True if `dag` is scheduled only on assets, by its source or its parse result."""
        return (
            dag.schedule_kind is ScheduleKind.ASSETS
            or dag.dag_id in self.parse_results.asset_triggered_dag_ids
        )

    def locate_dag(self, dag_id: str, file: str) -> SourceLocation:
        """Return the line of `file` that most likely defines `dag_id`, or line 1 if unknown."""
        if not (analyzer := self.analyzers.get(file)):
            return file, 1
        definitions_with_id = [dag for dag in analyzer.dag_definitions if dag.dag_id == dag_id]
        dynamic_definitions = [dag for dag in analyzer.dag_definitions if dag.dag_id is None]
        if candidates := definitions_with_id or dynamic_definitions:
            return file, candidates[0].call.lineno
        return analyzer.module.find_unique_line(dag_id) or (file, 1)

    def _read_text(self, file: str) -> str:
        return (self.directory / file).read_text("utf-8-sig", errors="replace")

    @cached_property
    def _usages(self) -> list[Usage]:
        usages: list[Usage] = []
        for analyzer in self.analyzers.values():
            usages += analyzer.find_usages()
            usages += find_usages_in_strings(analyzer)
        for file, dags in self._group_dags_by_template_file().items():
            if (self.directory / file).stat().st_size <= MAX_TEMPLATE_BYTES:
                usages += find_usages_in_file(file, self._read_text(file), dags)
        return usages

    def _group_dags_by_template_file(self) -> dict[str, list[DagDefinition]]:
        """Return the DAGs that refer to each template file.

        A reference is a path relative to the DAG file, or a suffix that only one path has.
        """
        dags_by_file: dict[str, list[DagDefinition]] = {
            file: [] for file in self.files if file.endswith(TEMPLATE_EXTENSIONS)
        }
        for dag in self.dag_definitions:
            string_literals = {
                text.lstrip("/") for node in dag.nodes if (text := get_string_value(node))
            }
            for template_reference in string_literals:
                if not template_reference.endswith(TEMPLATE_EXTENSIONS):
                    continue
                relative_file = str(PurePosixPath(dag.module.file).parent / template_reference)
                if relative_file in dags_by_file:
                    matching_files = [relative_file]
                else:
                    matching_files = [
                        file
                        for file in dags_by_file
                        if f"/{file}".endswith(f"/{template_reference}")
                    ]
                if len(matching_files) == 1:
                    dags_by_file[matching_files[0]].append(dag)
        return dags_by_file


def _iter_dict_keys(module: Module) -> Iterator[str]:
    """Yield the string keys of the dict literals and `dict(...)` calls in `module`."""
    for node in module.nodes:
        if isinstance(node, ast.Dict):
            yield from filter(None, map(get_string_value, node.keys))
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "dict":
            yield from (keyword.arg for keyword in node.keywords if keyword.arg)
