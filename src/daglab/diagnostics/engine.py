"""Builds the contexts for a saved file or a cascade of DAG runs, and applies the rules to them."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from daglab.airflow_client.cascade import Cascade
from daglab.airflow_client.dag_directory import SaveResult
from daglab.airflow_client.runs import Run, TaskRun, select_notable_runs, select_notable_tasks
from daglab.airflow_client.source_locations import format_location
from daglab.analysis.module import SourceDirectory
from daglab.diagnostics.asset_context import AssetUpdateContext
from daglab.diagnostics.context import RunContext, SaveContext, TaskContext
from daglab.diagnostics.exception_context import ExceptionContext
from daglab.diagnostics.models import Diagnostic, RuleGroup
from daglab.diagnostics.rules import TASK_RULE_GROUPS
from daglab.diagnostics.rules.asset_scheduling import ASSET_SCHEDULING_RULES
from daglab.diagnostics.rules.dag_structure import DAG_STRUCTURE_RULES
from daglab.diagnostics.rules.dates import adapt_missing_date_fix
from daglab.diagnostics.rules.exceptions import EXCEPTION_RULES
from daglab.diagnostics.rules.failure_values import FAILURE_VALUE_RULES
from daglab.diagnostics.rules.parse_time import PARSE_TIME_RULES
from daglab.diagnostics.rules.task_states import TASK_STATE_RULES
from daglab.diagnostics.rules.templates import TEMPLATE_AND_CONTEXT_RULES
from daglab.trace_models import Records, TaskRecord

MAX_ASSETS = 12
logger = logging.getLogger(__name__)


def diagnose_save(save_result: SaveResult, dags_directory: Path) -> list[Diagnostic]:
    """Return the diagnostics for a file in `dags_directory` that Airflow has just parsed.

    They explain the import error, or report problems that are certain without a DAG run.
    """
    sources = SourceDirectory(dags_directory)
    with _suppress_and_log_errors():
        if save_result.failure:
            exception_context = ExceptionContext(save_result.failure, sources, save_result.file)
            diagnostics = _diagnose_exception(exception_context)
        else:
            dag_ids = [dag.id for dag in save_result.dags]
            save_context = SaveContext(sources.load_module(save_result.file), dag_ids)
            diagnostics = apply_rules(PARSE_TIME_RULES, save_context)
        return _add_location_texts(rank_diagnostics(diagnostics), dags_directory)
    return []


def diagnose_runs(
    cascade: Cascade, dags_directory: Path, dag_ids: Collection[str] | None = None
) -> list[Diagnostic]:
    """Return the ranked diagnostics for the DAG runs and asset events of `cascade`.

    `dag_ids` limits the diagnostics to those DAGs. None selects all DAGs.
    """
    sources = SourceDirectory(dags_directory)
    runs = select_notable_runs(cascade.runs)
    diagnostics: list[Diagnostic] = []
    with _suppress_and_log_errors():
        instances_by_run = {
            run: _sample_task_instances(run)
            for run in runs
            if dag_ids is None or run.dag_id in dag_ids
        }
        dag_ids_by_instance = {
            instance.uuid: run.dag_id
            for run, instances in instances_by_run.items()
            for instance in instances
            if instance.has_started
        }
        records = cascade.client.get_records(
            {run.dag_id for run in runs}, dag_ids_by_instance, bool(cascade.events)
        )
        for run, instances in instances_by_run.items():
            if run.dag and run.dag_id in records.dags:
                run_context = RunContext(run, run.dag, records.dags[run.dag_id], cascade, sources)
                diagnostics += _diagnose_run(run_context, instances, records)
        for asset_context in _build_asset_contexts(cascade, runs, sources, records, dag_ids):
            diagnostics += apply_rules(ASSET_SCHEDULING_RULES, asset_context)
    return _add_location_texts(rank_diagnostics(diagnostics), dags_directory)


def rank_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return `diagnostics` without repeated causes, with mistakes before facts."""
    diagnostics_by_cause: dict[str, Diagnostic] = {}
    for diagnostic in diagnostics:
        diagnostics_by_cause.setdefault(diagnostic.cause, diagnostic)
    return sorted(diagnostics_by_cause.values(), key=lambda diagnostic: not diagnostic.fix)


def apply_rules[T](group: RuleGroup[T], context: T) -> list[Diagnostic]:
    """Return the diagnostics of each rule in `group`. A rule that raises is logged and skipped."""
    diagnostics: list[Diagnostic] = []
    for rule in group.rules:
        with _suppress_and_log_errors():
            diagnostics += map(rule.build_diagnostic, rule.find_matches(context))
    return diagnostics


@contextmanager
def _suppress_and_log_errors() -> Iterator[None]:
    """Log an exception at debug level, so that a failing rule never hides a command's result."""
    try:
        yield
    except Exception:
        logger.debug("A diagnostic rule raised an exception.", exc_info=True)


def _add_location_texts(diagnostics: list[Diagnostic], dags_directory: Path) -> list[Diagnostic]:
    """Return `diagnostics` with `location_text` set for each one that has a location."""
    return [
        replace(diagnostic, location_text=format_location(dags_directory, *diagnostic.location))
        if diagnostic.location
        else diagnostic
        for diagnostic in diagnostics
    ]


def _diagnose_exception(context: ExceptionContext) -> list[Diagnostic]:
    """Return a list with the first diagnostic that explains the exception, or an empty list."""
    for group in (EXCEPTION_RULES, TEMPLATE_AND_CONTEXT_RULES):
        if diagnostics := apply_rules(group, context):
            return diagnostics[:1]
    return []


def _sample_task_instances(run: Run) -> list[TaskRun]:
    """Return the notable task instances of `run`, with at most one for each task id and state."""
    first_instances: dict[tuple[str, str], TaskRun] = {}
    for instance in run.tasks:
        first_instances.setdefault((instance.id, instance.state), instance)
    return select_notable_tasks(list(first_instances.values()))


def _diagnose_run(
    context: RunContext, instances: Sequence[TaskRun], records: Records
) -> Iterator[Diagnostic]:
    """Yield the diagnostics for the DAG, for each of `instances`, and for the task states."""
    yield from apply_rules(DAG_STRUCTURE_RULES, context)
    for instance in instances:
        parsed_task = context.dag_record.tasks.get(instance.id)
        if parsed_task and instance.id in context.dag.tasks:
            record = records.tasks.get(instance.uuid, TaskRecord())
            yield from _diagnose_task(TaskContext(context, instance, parsed_task, record))
    yield from apply_rules(TASK_STATE_RULES, context)


def _diagnose_task(context: TaskContext) -> list[Diagnostic]:
    """Return the diagnostics for one task instance, with those for its exception first."""
    diagnostics = [
        diagnostic for group in TASK_RULE_GROUPS for diagnostic in apply_rules(group, context)
    ]
    if context.instance.state in ("failed", "up_for_retry") and (
        failure := context.instance.log.failure
    ):
        # A mistake that is already reported probably caused an exception in the task's own code.
        is_explained = bool(failure.frames) and any(diagnostic.fix for diagnostic in diagnostics)
        if not is_explained:
            sources = context.run_context.sources
            exception_context = ExceptionContext(failure, sources, context.dag.file, context)
            exception_diagnostics = _diagnose_exception(exception_context) or apply_rules(
                FAILURE_VALUE_RULES, exception_context
            )
            diagnostics = exception_diagnostics + diagnostics
    return [adapt_missing_date_fix(diagnostic, context.run) for diagnostic in diagnostics]


def _build_asset_contexts(
    cascade: Cascade,
    runs: Sequence[Run],
    sources: SourceDirectory,
    records: Records,
    dag_ids: Collection[str] | None,
) -> Iterator[AssetUpdateContext]:
    """Yield a context for each asset that has an event in `cascade` or is an outlet in `runs`."""
    producers_by_asset: dict[str, list[TaskRun]] = {}
    for run in runs:
        for instance in run.tasks:
            if run.dag and instance.id in run.dag.tasks:
                for asset_name in run.dag.tasks[instance.id].outlets:
                    producers_by_asset.setdefault(asset_name, []).append(instance)
    asset_names = sorted({event.asset for event in cascade.events} | producers_by_asset.keys())
    for asset_name in asset_names[:MAX_ASSETS]:
        yield AssetUpdateContext(
            asset_name=asset_name,
            events=[event for event in cascade.events if event.asset == asset_name],
            producers=producers_by_asset.get(asset_name, []),
            cascade=cascade,
            sources=sources,
            schedules=records.schedules,
            dag_ids=dag_ids,
        )
