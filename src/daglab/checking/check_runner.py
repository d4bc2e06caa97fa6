"""Runs an exercise's check on an answer: resets state, saves the files, checks, and cleans up."""

import ast
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from errno import EDQUOT, ENOSPC
from pathlib import Path

from daglab import diagnostics
from daglab.airflow_client import resources
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.check_isolation import create_check_lock, isolate_check
from daglab.airflow_client.client import ApiClientError, Client
from daglab.airflow_client.dag_directory import DagDirectory, SaveResult
from daglab.airflow_client.dags import delete_queued_events, set_paused
from daglab.airflow_client.runs import delete_dag, list_active_run_keys, stop_runs
from daglab.analysis import sources
from daglab.checking import producer_dags
from daglab.checking.check_result import CheckResult, NotYet, Status
from daglab.checking.lab import Lab
from daglab.course.models import Exercise
from daglab.diagnostics.rules.dates import MISSING_DATE_RULE_IDS
from daglab.errors import DaglabError, StackError
from daglab.formatting import truncate_text
from daglab.workspace import Workspace

MAX_DIAGNOSTICS = 3
MAX_DIAGNOSED_CASCADES = 3
MIN_FREE_BYTES = 4 << 20  # with less, Airflow and MinIO fail to write logs, rows and objects
_FULL_DISK_REMEDY = "Free some disk space, then run the check again."


def is_attempted(exercise: Exercise, files: dict[str, str]) -> bool:
    """Return whether any of `files` differs from its starter by more than comments and layout."""
    for file_name, source in files.items():
        starter = exercise.starter[file_name]
        if source == starter:
            continue
        if _normalize_source(source) not in (_normalize_source(starter), _normalize_source("")):
            return True
    return False


def _normalize_source(source: str) -> str:
    """Return a dump of the syntax tree, or the stripped `source` if it is not valid Python."""
    tree = sources.parse_python(source)
    return ast.dump(tree) if tree else source.strip()


def read_fixture_files(exercise: Exercise) -> dict[str, str]:
    """Return the text, by name in dags/, of the fixtures and producer DAGs of `exercise`."""
    files = {}
    for file_name, path in exercise.fixtures.items():
        try:
            files[file_name] = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise DaglabError(
                f"The fixture {path} of exercise {exercise.id} is not UTF-8 text. Save it as UTF-8."
            ) from None
    if exercise.feeds:
        files[producer_dags.get_file_name(exercise)] = producer_dags.generate_source(exercise)
    return files


def run_checks(
    exercise: Exercise,
    files: dict[str, str],
    workspace: Workspace,
    client: Client,
    seed: int,
    include_hidden: bool = False,
) -> CheckResult:
    """Check an answer to `exercise`, and return the combined result of its checks.

    Args:
        exercise: The exercise that defines the checks.
        files: The answer's source, by file name in dags/.
        workspace: The workspace whose dags/ receives the files.
        client: The client of that workspace's Airflow.
        seed: The seed of the random input. The same seed gives the same input.
        include_hidden: Also run the checks from hidden.py.
    """
    checks = [exercise.check]
    if include_hidden:
        checks += exercise.hidden_checks
    results = []
    for check in checks:
        lab = Lab(replace(exercise, check=check), client, seed)
        result = _run_check(lab, files, workspace, client)
        if result.status is not Status.PASSED and not result.failed_parts:
            return result
        results.append(result)
    return combine_results(results)


def combine_results(results: Sequence[CheckResult]) -> CheckResult:
    """Merge the `results` of one exercise's checks, keeping the details of the first failure.

    A named part passes if at least one check has it and no check fails it.
    """
    failed_results = [result for result in results if result.failed_parts]
    if not failed_results:
        return CheckResult(Status.PASSED, notes=results[-1].notes)
    failed_parts: dict[str, str] = {}
    for result in failed_results:
        for part_name, reason in result.failed_parts.items():
            failed_parts.setdefault(part_name, reason)
    part_names = dict.fromkeys(part_name for result in results for part_name in result.passed_parts)
    passed_parts = [part_name for part_name in part_names if part_name not in failed_parts]
    return replace(
        failed_results[0],
        status=Status.PARTLY_PASSED if passed_parts else Status.FAILED,
        passed_parts=passed_parts,
        failed_parts=failed_parts,
    )


def _run_check(
    lab: Lab, files: dict[str, str], workspace: Workspace, client: Client
) -> CheckResult:
    """Run one check. A failure is reported as ungraded if Airflow or MinIO is unavailable."""
    try:
        with create_check_lock(workspace), ExitStack() as cleanup_stack:
            result = _evaluate_answer(lab, files, workspace, client, cleanup_stack)
            if result.status is not Status.PASSED:
                client.wait_until_ready()
                lab.bucket.ensure_exists()
    except Exception as error:  # an answer can produce values that the check does not handle
        result = _build_error_result(error)
    if result.status is not Status.PASSED:
        result = _detect_full_disk(workspace) or result
    backup_notes = [
        f"The check replaced dags/{save_result.file}, which had different content. The previous "
        f"content is in {save_result.backup_path.relative_to(workspace.root)}."
        for save_result in (*lab.fixtures, *lab.answer)
        if save_result.backup_path
    ]
    return replace(result, notes=result.notes + backup_notes)


def _build_error_result(error: Exception) -> CheckResult:
    """Return the "could not check" result for an `error` that interrupted a check."""
    if isinstance(error, StackError):
        return CheckResult(Status.UNGRADED, error.cause, remedy=error.remedy)
    if isinstance(error, OSError) and error.errno in (ENOSPC, EDQUOT):
        message = f"The check cannot write {error.filename or 'its files'}: {error.strerror}."
        return CheckResult(Status.UNGRADED, message, remedy=_FULL_DISK_REMEDY)
    return CheckResult(
        Status.UNGRADED,
        f"The code of the check raised {type(error).__name__}: {truncate_text(str(error))}",
        remedy="Report this error to the author of the lesson.",
    )


def _detect_full_disk(workspace: Workspace) -> CheckResult | None:
    """Return a "could not check" result if a disk that the stack writes to is full."""
    for directory in filter(Path.exists, (workspace.state_directory, workspace.dags)):
        free_bytes = shutil.disk_usage(directory).free
        if free_bytes < MIN_FREE_BYTES:
            message = (
                f"The disk that contains {directory} is full: {free_bytes >> 10:,} KB are free, "
                f"and a check needs at least {MIN_FREE_BYTES >> 20} MB."
            )
            return CheckResult(Status.UNGRADED, message, remedy=_FULL_DISK_REMEDY)
    return None


def _evaluate_answer(
    lab: Lab, files: dict[str, str], workspace: Workspace, client: Client, cleanup_stack: ExitStack
) -> CheckResult:
    """Set up the answer, call the check function, and build the result from its failures."""
    try:
        _set_up_answer(lab, files, workspace, client, cleanup_stack)
        lab.exercise.check(lab)
    except NotYet as error:
        return replace(lab.build_result(error), notes=_collect_diagnostics(lab, workspace.dags))
    else:
        passed_parts = [
            part_name for part_name in lab.entered_parts if part_name not in lab.failed_parts
        ]
        if not lab.failed_parts:
            return CheckResult(Status.PASSED, passed_parts=passed_parts)
        return replace(
            next(iter(lab.failed_parts.values())),
            passed_parts=passed_parts,
            failed_parts={
                part_name: _summarize_failure(result)
                for part_name, result in lab.failed_parts.items()
            },
            notes=_collect_diagnostics(lab, workspace.dags),
        )
    finally:
        with suppress(StackError, ApiClientError):
            _stop_remaining_runs(lab, client)


def _summarize_failure(result: CheckResult) -> str:
    requirement = result.facts.get("asked")
    return f"{result.message} Requirement: {requirement}" if requirement else result.message


def _collect_diagnostics(lab: Lab, dag_directory: Path) -> list[str]:
    """Return the top-ranked diagnostics for the answer's files and its latest DAG runs."""
    answer_dag_ids = {dag.id for dag in lab.answer_dags}
    candidate_diagnostics = []
    for save_result in lab.answer:
        candidate_diagnostics += diagnostics.diagnose_save(save_result, dag_directory)
    cascades = [cascade for cascade in lab.cascades if not _is_probe(lab, cascade)]
    for cascade in reversed(cascades[-MAX_DIAGNOSED_CASCADES:]):
        for diagnostic in diagnostics.diagnose_runs(cascade, dag_directory, dag_ids=answer_dag_ids):
            if _is_relevant(lab, cascade, diagnostic):
                candidate_diagnostics.append(diagnostic)
    return list(map(str, diagnostics.rank_diagnostics(candidate_diagnostics)[:MAX_DIAGNOSTICS]))


def _is_probe(lab: Lab, cascade: Cascade) -> bool:
    """Return whether the check deliberately caused an error in `cascade`.

    That is also true if a task failed in `cascade`, and the check then triggered more DAG runs.
    """
    is_accepted_failure = (
        cascade is not lab.cascades[-1]
        and not lab.failed_parts
        and any("failed" in run.states.values() for run in cascade.runs)
    )
    return is_accepted_failure or cascade in lab.probe_cascades


def _is_relevant(lab: Lab, cascade: Cascade, diagnostic: diagnostics.Diagnostic) -> bool:
    """Return whether `diagnostic`, which is about `cascade`, may explain the check's failure."""
    is_last_cascade = cascade is lab.cascades[-1]
    has_manual_run = any(
        run.type == "manual" and run.dag_id == dag.id
        for run in cascade.runs
        for dag in lab.answer_dags
    )
    if diagnostic.rule_id in MISSING_DATE_RULE_IDS and has_manual_run:
        # The check chose to trigger this DAG run without a logical date.
        return is_last_cascade and not cascade.ok
    # The check has accepted the earlier DAG runs, so only a fix for them is relevant.
    return is_last_cascade or bool(diagnostic.fix)


def _set_up_answer(
    lab: Lab, files: dict[str, str], workspace: Workspace, client: Client, cleanup_stack: ExitStack
) -> None:
    """Save the fixtures and `files`, and delete the state that earlier attempts left.

    The check is isolated from time schedules and user settings until `cleanup_stack` closes.
    """
    dag_directory = DagDirectory(workspace, client)
    if missing_files := sorted(lab.exercise.starter.keys() - files.keys()):
        raise NotYet(
            f"The answer has no file {missing_files[0]}. Run the cell that starts with "
            f"`%%dag {missing_files[0]}`."
        )
    fixtures = read_fixture_files(lab.exercise)
    backup_paths = {
        file_name: dag_directory.write_file(
            file_name, source, always_back_up=file_name in lab.exercise.fixtures
        )
        for file_name, source in (fixtures | files).items()
    }
    fixture_dag_ids = _list_dag_ids(dag_directory, fixtures)
    all_dag_ids = fixture_dag_ids | _list_dag_ids(dag_directory, files)
    answer_dag_ids = all_dag_ids - fixture_dag_ids
    source_texts = list((fixtures | files).values())
    cleanup_stack.enter_context(isolate_check(workspace, client, answer_dag_ids, source_texts))
    _stop_active_runs(client, all_dag_ids)
    for dag_id in answer_dag_ids:
        delete_dag(client, dag_id)  # with its DAG runs, XComs and queued asset events

    def save_file(file_name: str, source: str, force_parse: bool) -> SaveResult:
        save_result = dag_directory.save_file(file_name, source, force_parse)
        return replace(save_result, backup_path=backup_paths[file_name])

    lab.fixtures = [save_file(name, source, force_parse=False) for name, source in fixtures.items()]
    for file_name, source in files.items():
        save_result = save_file(file_name, source, force_parse=True)
        lab.answer.append(save_result)
        if save_result.failure:
            raise NotYet(
                f"Airflow cannot parse {file_name}.",
                failure=save_result.failure,
                timed_out=save_result.failure.timed_out,
            )
        # A copy of the answer in another file is harmless, because this file was parsed last.
        save_result.duplicate_dag_ids = {
            dag_id: other_file
            for dag_id, other_file in save_result.duplicate_dag_ids.items()
            if dag_id in fixture_dag_ids
        }
    _assert_no_conflicts(lab)
    for dag in lab.dags.values():
        if dag.id in fixture_dag_ids and dag.schedule_asset_names:
            delete_queued_events(client, dag.id)
    for asset in {asset for dag in lab.dags.values() for asset in dag.assets.values()}:
        resources.clear_asset_state(client, asset)


def _list_dag_ids(directory: DagDirectory, files: Mapping[str, str]) -> set[str]:
    return {dag_id for file_name in files for dag_id in directory.parse_file(file_name).dag_ids}


def _assert_no_conflicts(lab: Lab) -> None:
    """Raise NotYet if a DAG id or an asset of the answer conflicts with another definition."""
    # Airflow may report an asset conflict on a fixture, but the line to fix is in the answer.
    for fixture in lab.fixtures:
        lab.answer[-1].asset_conflicts += fixture.asset_conflicts
    for save_result in (*lab.answer, *lab.fixtures):
        if save_result.problems:
            raise NotYet(
                "Airflow parsed the answer, but a DAG id or an asset conflicts with another "
                "definition.",
                save_result.problems[0],
            )


def _stop_active_runs(client: Client, dag_ids: set[str]) -> None:
    active_keys = list_active_run_keys(client)
    stop_runs(client, {(dag_id, run_id) for dag_id, run_id in active_keys if dag_id in dag_ids})


def _stop_remaining_runs(lab: Lab, client: Client) -> None:
    """Pause the exercise's DAGs that have a time schedule, and stop its unfinished DAG runs."""
    scheduled_dag_ids = [dag.id for dag in lab.dags.values() if dag.has_time_schedule]
    for dag_id in scheduled_dag_ids:
        set_paused(client, dag_id, True)
    if scheduled_dag_ids or not all(cascade.is_complete for cascade in lab.cascades):
        for dag_id in lab.dags:
            delete_queued_events(client, dag_id)
        _stop_active_runs(client, set(lab.dags))
