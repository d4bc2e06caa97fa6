"""Builds the views of a saved file, a cascade of DAG runs and a check result."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from daglab.airflow_client.blocking_reasons import BlockingKind, BlockingReason
from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.dag_directory import SaveResult
from daglab.airflow_client.events import AssetEvent
from daglab.airflow_client.runs import (
    Run,
    TaskRun,
    prefetch_task_instances,
    select_notable_runs,
    select_notable_tasks,
)
from daglab.airflow_client.tracebacks import Failure
from daglab.checking.check_result import CheckResult
from daglab.checking.outcome import PROSE_FACTS, Outcome
from daglab.course.models import Exercise
from daglab.diagnostics import Diagnostic
from daglab.formatting import format_count, format_utc_minute, format_value, truncate_text
from daglab.notebook.rendering.blocks import (
    Block,
    Code,
    Collapsible,
    DefinitionList,
    Line,
    Link,
    LinkList,
    StateBadge,
    Table,
    Text,
    View,
)
from daglab.notebook.rendering.graph import DagGraph, UrlBuilder, format_state_counts
from daglab.notebook.rendering.timeline import Timeline

MAX_LINES = 20
MAX_DIAGNOSTICS = 6
MAX_EXCEPTION_CHARACTERS = 1500

# Python adds these suggestions depending on its version, so the plain-text form omits them.
_SUGGESTION_PATTERN = re.compile(r"\. Did you (mean|forget to import)\b.*\?$", re.MULTILINE)
_OUTCOME_SEVERITIES = {
    Outcome.PASSED: "good",
    Outcome.NOT_YET: "warn",
    Outcome.COULD_NOT_CHECK: "bad",
}


class HtmlOnlyText(Text):
    """A paragraph that depends on earlier runs of a lesson, so the plain-text form omits it."""

    def render_text(self) -> str:
        """Return an empty string."""
        return ""


def _build_failure_block(failure: Failure, dags_directory: Path | None = None) -> Code:
    """Return the exception and stack frames of `failure`; see `Failure.format_report`."""
    report = failure.format_report(MAX_EXCEPTION_CHARACTERS, dags_directory)
    return Code(report, plain_text=_SUGGESTION_PATTERN.sub("", report))


def _build_diagnostic_block(diagnostic: Diagnostic) -> Block:
    """Return the cause, location and fix of `diagnostic`, or one paragraph if it has no fix."""
    if not diagnostic.fix:
        return Text(str(diagnostic))
    texts_by_label = {
        "why": diagnostic.cause,
        "where": diagnostic.location_text,
        "fix": diagnostic.advice,
    }
    return DefinitionList(
        [(label, Text(text)) for label, text in texts_by_label.items() if text], "note"
    )


def describe_backup(backup_path: Path, dags_directory: Path) -> Text:
    """Return a paragraph that says that a file in `dags_directory` was moved to `backup_path`."""
    relative_path = backup_path.relative_to(dags_directory.parent)
    return Text(f"The file was edited outside a cell. That version is now in `{relative_path}`.")


def build_save_view(
    result: SaveResult,
    diagnostics: Sequence[Diagnostic],
    build_url: UrlBuilder,
    dags_directory: Path,
) -> View:
    """Return the output of a `%%dag` cell: the DAGs in `result`, or its errors."""
    blocks: list[Block] = [Text(problem) for problem in result.problems]
    blocks += map(_build_diagnostic_block, diagnostics[:MAX_DIAGNOSTICS])
    if result.backup_path:
        blocks.append(describe_backup(result.backup_path, dags_directory))
    if result.failure:
        blocks.insert(0, _build_failure_block(result.failure, dags_directory))
        return View(f"Airflow cannot parse dags/{result.file}", blocks, "bad")
    has_fix = any(diagnostic.fix for diagnostic in diagnostics)
    if result.dags:
        links = [Link(dag.id, build_url("dags", dag.id)) for dag in result.dags]
        blocks += [DagGraph(result.dags, build_url), LinkList("Open in Airflow:", links)]
    elif result.is_ignored:
        blocks.append(
            Text("Airflow does not parse this file, because `.airflowignore` matches it.")
        )
    elif result.file.endswith(".py") and not has_fix:
        blocks.append(Text("It defines no DAG. DAG files can import it as a helper module."))
    for file, failure in list(result.broken_dependents.items())[:MAX_DIAGNOSTICS]:
        blocks.append(Text(f"`dags/{file}` uses this file, and now has an import error:"))
        blocks.append(_build_failure_block(failure, dags_directory))
    if result.problems or result.broken_dependents or has_fix:
        return View(f"Saved dags/{result.file}, but there is a problem", blocks, "warn")
    return View(f"Saved dags/{result.file}", blocks)


def _build_lines_block(lines: Sequence[str], noun: str) -> Code:
    """Return up to `MAX_LINES` of `lines`. Omitted lines are summarized as "N more `noun`"."""
    if len(lines) > MAX_LINES:
        omitted_text = format_count(len(lines) - MAX_LINES, f"more {noun}")
        half_line_count = MAX_LINES // 2
        lines = [
            *lines[:half_line_count],
            f"... {omitted_text}, in the Airflow UI ...",
            *lines[-half_line_count:],
        ]
    return Code("\n".join(truncate_text(line) for line in lines))


def _build_events_block(events: Sequence[AssetEvent]) -> Code:
    """Return one line for each of `events`, with its asset, partition key and extra."""
    lines = []
    for event in events:
        line_parts = [event.asset]
        if event.partition_key:
            line_parts.append(f"[{event.partition_key}]")
        if event.extra:
            line_parts.append(format_value(event.extra))
        lines.append(" ".join(line_parts))
    return _build_lines_block(lines, "event")


def _build_task_details(task: TaskRun, dags_directory: Path | None) -> DefinitionList:
    """Return what the task instance `task` printed, logged, returned, emitted and raised."""
    detail_entries: list[tuple[str, Block]] = []
    if task.tries > 1:
        detail_entries.append(("tries", Code(str(task.tries))))
    log = task.log
    for label, lines in (("printed", log.printed), ("stderr", log.stderr), ("logged", log.logged)):
        if lines:
            detail_entries.append((label, _build_lines_block(lines, "line")))
    if task.value is not None:
        detail_entries.append(("returned", Code(format_value(task.value))))
    if task.events:
        detail_entries.append(("emitted", _build_events_block(task.events)))
    if task.state in ("failed", "up_for_retry") and log.failure:
        detail_entries.append(("raised", _build_failure_block(log.failure, dags_directory)))
    return DefinitionList(detail_entries)


def _describe_run_origin(run: Run) -> str | None:
    """Return what created `run`, or None for a manual run."""
    match run.type:
        case "manual":
            return None
        case "asset_triggered":
            event_counts = Counter(event.asset for event in run.triggering_events)
            asset_labels = sorted(event_counts)
            if event_counts.total() > len(event_counts):
                asset_labels = [
                    f"{format_count(event_counts[asset_name], 'event')} of {asset_name}"
                    for asset_name in asset_labels
                ]
            return f"triggered by {' and '.join(asset_labels)}"
        case "asset_materialization":
            return "materialized"
        case "backfill" if run.logical_date:
            return f"backfill for {format_utc_minute(run.logical_date)} UTC"
        case _:
            return run.type


def _build_run_heading(run: Run) -> Line:
    """Return the DAG id, state, origin and partition key of `run`, and its note if it failed."""
    heading_blocks: list[Block] = [Link(run.dag_id, run.url), StateBadge(run.state)]
    if origin := _describe_run_origin(run):
        heading_blocks.append(Text(f"({origin})"))
    if run.partition_key:
        heading_blocks.append(Text(f"for the partition `{run.partition_key}`"))
    if run.state == "failed" and run.note:
        heading_blocks.append(Text(f"Note: {truncate_text(run.note)}"))
    return Line(heading_blocks)


def _build_runs_table(
    runs: Sequence[Run], include_details: bool, dags_directory: Path | None
) -> Table:
    """Return a heading and the task instances for each of the notable `runs`."""
    notable_runs = select_notable_runs(runs)
    timeline = Timeline(task for run in notable_runs for task in run.tasks)
    rows: list[list[Block]] = []
    for run in notable_runs:
        rows.append([_build_run_heading(run)])
        notable_tasks = select_notable_tasks(run.tasks)
        for task in notable_tasks:
            details = (
                _build_task_details(task, dags_directory) if include_details else DefinitionList([])
            )
            link, bar = Link(task.label, task.url), timeline.build_bar(task)
            rows.append([link, StateBadge(task.state), bar, details])
        if omitted_states := [task.state for task in run.tasks if task not in notable_tasks]:
            rows.append(
                [Text(f"{len(omitted_states)} more"), Text(format_state_counts(omitted_states))]
            )
    if omitted_run_labels := [
        f"{run.dag_id} {run.state}" for run in runs if run not in notable_runs
    ]:
        omitted_text = format_count(len(omitted_run_labels), "more run")
        rows.append([Text(f"{omitted_text}: {format_state_counts(omitted_run_labels)}")])
    return Table([], rows)


def _build_cascade_blocks(
    cascade: Cascade, include_details: bool, dags_directory: Path | None = None
) -> list[Block]:
    """Return the blocking reasons, posted events, graph and table of `cascade`."""
    notable_runs = select_notable_runs(cascade.runs)
    prefetch_task_instances(notable_runs)
    blocks: list[Block] = [Text(str(reason)) for reason in cascade.blocking_reasons]
    if posted_events := [event for event in cascade.events if not event.dag_id]:
        blocks.append(DefinitionList([("posted", _build_events_block(posted_events))]))
    states_by_task: dict[tuple[str, str], list[str]] = defaultdict(list)
    for run in notable_runs:
        for task in run.tasks:
            states_by_task[run.dag_id, task.id].append(task.state)
    dags = list({run.dag_id: run.dag for run in cascade.runs if run.dag}.values())
    if dags and (len(states_by_task) > 1 or cascade.events):
        build_url = cascade.client.build_ui_url
        blocks.append(
            DagGraph(dags, build_url, dict(states_by_task), cascade.events, include_in_text=False)
        )
    if cascade.runs:
        blocks.append(_build_runs_table(cascade.runs, include_details, dags_directory))
    return blocks


def build_progress_view(cascade: Cascade) -> View:
    """Return the view of `cascade` while its DAG runs are still active."""
    blocks = _build_cascade_blocks(cascade, include_details=False)
    if cascade.runs:  # A browser tab that is closed and opened again keeps showing this view.
        command = f'daglab.follow("{cascade.runs[0].dag_id}")'
        blocks.append(Text(f"If this output stops updating, call `{command}`."))
    return View(f"Running: {format_count(len(cascade.runs), 'run')} so far", blocks)


def build_cascade_view(
    cascade: Cascade, diagnostics: Sequence[Diagnostic] = (), dags_directory: Path | None = None
) -> View:
    """Return the final view of `cascade`, with `diagnostics` below its DAG runs."""
    blocks = _build_cascade_blocks(cascade, include_details=True, dags_directory=dags_directory)
    blocks += map(_build_diagnostic_block, diagnostics[:MAX_DIAGNOSTICS])
    if cascade.blocking_reasons:
        blocks.append(Text(_describe_next_step(cascade.blocking_reasons)))
        return View("Not finished", blocks, "warn")
    if not cascade.runs:
        return View("No DAG run was triggered", blocks)
    run_count_text = format_count(len(cascade.runs), "run")
    if cascade.ok:
        return View(f"{run_count_text} succeeded", blocks, "good")
    return View(f"{run_count_text} ended, with a failure", blocks, "bad")


def _describe_next_step(reasons: Sequence[BlockingReason]) -> str:
    """Return what the user can do about DAG runs that are unfinished for `reasons`."""
    for reason in reasons:
        if reason.kind is BlockingKind.HUMAN_INPUT:
            task_id = reason.task_label.partition("[")[0]
            command = f'daglab.respond("{reason.dag_id}", "{task_id}", OPTION)'
            return f"Respond in the Airflow UI, or call `{command}`."
    dag_id_argument = f'"{reasons[0].dag_id}"' if reasons[0].dag_id else "dag_id"
    return (
        f"The DAG run is still active. Call `daglab.follow({dag_id_argument})` to keep waiting, or "
        f"`daglab.stop({dag_id_argument})` to stop it."
    )


def _build_checked_files_block(files: Mapping[str, str]) -> Block:
    """Return the names and text of the checked `files`, which can differ from an edited cell."""
    file_list = " and ".join(f"`dags/{file}`" for file in files)
    summary = (
        f"Checked {file_list}. If you edited a cell after you ran it, run the cell again first."
    )
    source_blocks = [Code(f"%%dag {file}\n{text}") for file, text in files.items()]
    return Collapsible(Text(summary), source_blocks)


def build_check_result_view(
    exercise: Exercise, result: CheckResult, files: Mapping[str, str]
) -> View:
    """Return the view of the `result` of checking `files`, the answer to `exercise`."""
    blocks: list[Block] = []
    if result.message:
        sentences = [result.message, result.remedy]
        if result.outcome is Outcome.COULD_NOT_CHECK:
            sentences.insert(0, "Your answer was not checked.")
        blocks.append(Text(" ".join(filter(None, sentences))))
    facts: dict[str, Block] = {
        label: Text(text) if label in PROSE_FACTS else Code(text)
        for label, text in result.facts.items()
    }
    if result.failure:
        facts["raised"] = _build_failure_block(result.failure)
    blocks += [DefinitionList(list(facts.items())), *map(Text, result.notes)]
    if result.outcome in (Outcome.PASSED, Outcome.NOT_YET):
        blocks.append(_build_checked_files_block(files))
    if result.outcome is Outcome.NOT_YET:
        footer: list[Block] = [Text(f'Call `daglab.hint("{exercise.id}")` for a hint.')]
        if result.link:
            footer.append(Link("Open the DAG run in Airflow.", result.link, include_in_text=False))
        blocks.append(Line(footer))
    severity = _OUTCOME_SEVERITIES.get(result.outcome, "plain")
    return View(f"Exercise {exercise.id}: {result.outcome}", blocks, severity)
