"""Saves and removes files in dags/, and waits until Airflow has parsed each change."""

import traceback
import warnings
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from daglab.airflow_client.asset_conflicts import explain_asset_conflict
from daglab.airflow_client.client import Client, ParseResult
from daglab.airflow_client.dags import Dag, find_dags, list_dag_ids_of_file, set_paused
from daglab.airflow_client.runs import delete_dag
from daglab.airflow_client.source_locations import get_saved_copy_path
from daglab.airflow_client.tracebacks import Failure, parse_traceback
from daglab.analysis.sources import DAG_FILE_NAME_PATTERN
from daglab.errors import DaglabError
from daglab.file_io import move_to_backup, write_atomic
from daglab.workspace import Workspace

MAX_FILE_CHARACTERS = 500_000
_BACKUP_SUFFIX = ".txt"  # Airflow does not parse a file with this suffix.


@dataclass
class SaveResult:
    """The result of parsing `text`, which was saved as dags/`file`."""

    file: str
    text: str
    dags: list[Dag] = field(default_factory=list)
    failure: Failure | None = None  # the import error
    asset_conflicts: list[str] = field(default_factory=list)  # Airflow's warnings
    duplicate_dag_ids: dict[str, str] = field(default_factory=dict)  # DAG id -> the other file
    is_ignored: bool = False  # .airflowignore matches the file
    backup_path: Path | None = None  # holds the previous content, if it was edited outside a cell
    # The files that read this module or template, and that parsed before this save but not now.
    broken_dependents: dict[str, Failure] = field(default_factory=dict)

    @property
    def problems(self) -> list[str]:
        """A message for each duplicate DAG id and each asset conflict."""
        messages = [
            f"The DAG id `{dag_id}` is also used in dags/{other_file}. Airflow keeps one DAG for "
            "each id, from the file that it parsed last. Rename one DAG, or delete the other file."
            for dag_id, other_file in sorted(self.duplicate_dag_ids.items())
        ]
        for warning in self.asset_conflicts:
            messages.append(explain_asset_conflict(warning, self.file, self.text))
        return messages


def _find_syntax_error(path: Path) -> str | None:
    """Return the formatted syntax error of the Python file at `path`, or None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(path.read_bytes(), path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return "".join(traceback.format_exception_only(error))
    return None


class DagDirectory:
    """The dags/ directory of `workspace`. Every `file` parameter is a path relative to it."""

    def __init__(self, workspace: Workspace, client: Client) -> None:
        self._workspace = workspace
        self._client = client

    def resolve_path(self, file: str) -> Path:
        """Return the absolute path of `file`. Raise `DaglabError` if it is not a valid name."""
        if isinstance(file, str) and file.startswith("backups/"):
            raise DaglabError(
                f"{file!r} is not a valid file name in dags/, because daglab reserves backups/. "
                "Use another directory."
            )
        if not isinstance(file, str) or not DAG_FILE_NAME_PATTERN.fullmatch(file):
            raise DaglabError(
                f"{file!r} is not a valid file name in dags/. Use letters, digits, underscores "
                "and a file extension, as in `my_dag.py` or `sql/load.sql`."
            )
        path = self._workspace.dags / file
        if not path.parent.resolve().is_relative_to(self._workspace.dags.resolve()):
            raise DaglabError(
                f"The path dags/{file} has a symbolic link to a directory outside dags/. "
                "Use a directory inside dags/."
            )
        return path

    def read_last_saved(self, file: str) -> str | None:
        """Return the text that was last saved as `file`, even if the file changed; else None."""
        self.resolve_path(file)
        saved_copy = get_saved_copy_path(self._workspace, file)
        return saved_copy.read_bytes().decode() if saved_copy.exists() else None

    def is_externally_modified(self, file: str) -> bool:
        """Return True if `file` exists, and differs from the text that was last saved."""
        path = self._workspace.dags / file
        if not path.exists():
            return False
        if not DAG_FILE_NAME_PATTERN.fullmatch(file):
            return True
        return path.read_bytes() != (self.read_last_saved(file) or "").encode()

    def write_file(self, file: str, text: str, always_back_up: bool = False) -> Path | None:
        """Write `text` to `file` without waiting for a parse. Return the backup's path, if any.

        Different content is backed up if it was edited outside a cell, or with `always_back_up`.
        """
        path = self.resolve_path(file)
        if len(text) > MAX_FILE_CHARACTERS:
            raise DaglabError(
                f"The text for dags/{file} has {len(text):,} characters; the limit is "
                f"{MAX_FILE_CHARACTERS:,}. Split the code into several files."
            )
        backup_path = None
        if not path.exists() or path.read_bytes() != text.encode():
            if path.exists() and (always_back_up or self.is_externally_modified(file)):
                backup_path = move_to_backup(path, _BACKUP_SUFFIX)
            write_atomic(path, text)
        if self.read_last_saved(file) != text:
            write_atomic(get_saved_copy_path(self._workspace, file), text)
        return backup_path

    def save_file(self, file: str, text: str, force_parse: bool = True) -> SaveResult:
        """Write `text` to `file`, wait until Airflow has parsed it, and unpause its DAGs.

        Without `force_parse`, an earlier parse of the same text is reused.
        """
        is_edit = force_parse and self.read_last_saved(file) != text
        previous_failures = self._parse_dependents(file) if is_edit else {}
        result = SaveResult(file, text, backup_path=self.write_file(file, text))
        parse_result = self.parse_file(file, force_parse)
        error = parse_result.error
        if not error and not parse_result.was_run:
            error = _find_syntax_error(self.resolve_path(file))
        if error:
            result.failure = replace(parse_traceback(error), timed_out=parse_result.timed_out)
            return result
        result.duplicate_dag_ids = parse_result.shared_ids
        result.is_ignored = parse_result.is_ignored
        result.dags = find_dags(self._client, sorted(parse_result.dag_ids))
        current_dag_count = sum(dag.file == file for dag in result.dags)
        if not force_parse and current_dag_count != len(parse_result.dag_ids):
            # Since the earlier parse, a DAG was deleted or another file has defined its id.
            return self.save_file(file, text)
        if previous_failures and not result.dags:
            result.broken_dependents = self._recheck_dependents(file, previous_failures)
        self._unpause_dags(result.dags, file, text)
        result.asset_conflicts = self._list_asset_conflicts(result.dags)
        return result

    def remove_file(self, file: str) -> Path | None:
        """Delete `file`, but not the history of its DAGs. Return the backup's path, if any."""
        path = self.resolve_path(file)
        backup_path = None
        if self.is_externally_modified(file):
            backup_path = move_to_backup(path, _BACKUP_SUFFIX)
        path.unlink(missing_ok=True)
        self.parse_file(file)
        return backup_path

    def remove_file_and_dags(self, file: str) -> Path | None:
        """Delete `file`, and the DAGs that it defined last, with their runs.

        A DAG whose id another file also defines is kept. Return the backup's path, if any.
        """
        self.resolve_path(file)
        duplicate_dag_ids = self.parse_file(file).shared_ids
        dag_ids = list_dag_ids_of_file(self._client, file)
        backup_path = self.remove_file(file)
        for dag_id in dag_ids:
            if dag_id not in duplicate_dag_ids:
                delete_dag(self._client, dag_id)
        return backup_path

    def has_file_or_dags(self, file: str) -> bool:
        """Return True if `file` exists, or Airflow still has a DAG that it defined last."""
        return self.resolve_path(file).exists() or bool(list_dag_ids_of_file(self._client, file))

    def build_missing_file_error(self, file: str) -> DaglabError:
        """Return the error for `file`, which does not exist. It suggests the most similar name."""
        dags_directory = self._workspace.dags
        existing_files = [
            str(path.relative_to(dags_directory)) for path in dags_directory.rglob("*.*")
        ]
        similar_files = get_close_matches(file, existing_files, n=1, cutoff=0.75)
        next_step = f"Did you mean `{similar_files[0]}`?" if similar_files else "Check the name."
        return DaglabError(f"The file dags/{file} does not exist. {next_step}")

    def delete_dag_history(self, dag: Dag) -> None:
        """Delete the runs and queued events of `dag`, and keep it paused or unpaused."""
        delete_dag(self._client, dag.id)
        self.parse_file(dag.file, force=True)
        if not dag.is_paused:
            text = (self._workspace.dags / dag.file).read_text(errors="replace")
            self._unpause_dags(find_dags(self._client, [dag.id]), dag.file, text)

    def parse_file(self, file: str, force: bool = False) -> ParseResult:
        """Wait until `file` is parsed; `force` reparses. A non-Python file has an empty result."""
        if file.endswith(".py"):
            return self._client.parse_file(file, force)
        return ParseResult([], None, {})

    def _parse_dependents(self, file: str) -> dict[str, Failure | None]:
        """Wait until the files that read `file` are parsed, and return the failure of each."""
        errors_by_file = self._client.wait_for_all_parses(dependency=file)
        return {
            dependent_file: parse_traceback(error) if error else None
            for dependent_file, error in errors_by_file.items()
        }

    def _recheck_dependents(
        self, file: str, previous_failures: dict[str, Failure | None]
    ) -> dict[str, Failure]:
        """Return the dependents that a change of `file` broke, and unpause those that it fixed."""
        current_failures = self._parse_dependents(file)
        new_failures = {}
        for dependent_file, previous_failure in previous_failures.items():
            failure = current_failures.get(dependent_file)
            if failure and not previous_failure:
                new_failures[dependent_file] = failure
            elif (
                previous_failure and not failure and not self.is_externally_modified(dependent_file)
            ):
                self.save_file(
                    dependent_file, self.read_last_saved(dependent_file) or "", force_parse=False
                )
        return new_failures

    def _unpause_dags(self, dags: list[Dag], file: str, text: str) -> None:
        """Unpause `dags`, which are defined by `file` with the content `text`."""
        paused_dags = [dag for dag in dags if dag.is_paused]
        for dag in paused_dags:
            set_paused(self._client, dag.id, False)
            dag.is_paused = False
        # Airflow registers an asset watcher only in a parse after its consumer is unpaused.
        if paused_dags and "watchers" in text:
            self._client.parse_file(file, force=True)

    def _list_asset_conflicts(self, dags: list[Dag]) -> list[str]:
        """Return Airflow's distinct asset conflict warnings for `dags`."""
        if not dags:
            return []
        dag_ids = {dag.id for dag in dags}
        rows = self._client.get_all_pages(
            "/dagWarnings", "dag_warnings", warning_type="asset conflict"
        )
        messages = [row["message"] for row in rows if row["dag_id"] in dag_ids]
        warning_lines = [line for message in messages for line in message.splitlines()]
        return list(dict.fromkeys(warning_lines))
