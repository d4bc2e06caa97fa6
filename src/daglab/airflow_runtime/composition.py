"""The composition root: builds each component from the base and the enabled optimizations.

No other module of the base imports from optimizations/ or spawn/. The imports are inside the
functions, so that a disabled optimization is not loaded and each process imports only what it uses.
"""

import os
from collections.abc import Callable
from typing import Any

from daglab.airflow_runtime.config import PARSE_TIMEOUT_SECONDS, USES_FORK, Optimization
from daglab.airflow_runtime.shared_state import SharedState

Component = Callable[[], object]  # blocks, and returns only after a failure

_AIRFLOW_IMPORT_TIMEOUT_SECONDS = 30


def prepare_process(state: SharedState) -> dict[str, Component]:
    """Patch this process before it imports Airflow. Return the additional services, by name."""
    if Optimization.IMPORT_BLOCKLIST.is_enabled:
        import daglab.import_blocklist  # noqa: F401
    if USES_FORK:
        return {}
    from daglab.airflow_runtime.required.threaded_components import enable_spawn_mode

    enable_spawn_mode()
    if not Optimization.INTERPRETER_POOL.is_enabled:
        # Each parser imports Airflow first, and the timeout includes that import time.
        timeout_seconds = PARSE_TIMEOUT_SECONDS + _AIRFLOW_IMPORT_TIMEOUT_SECONDS
        os.environ["AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT"] = str(timeout_seconds)
        return {}
    from daglab.airflow_runtime.spawn.interpreter_pool import InterpreterPool

    pool = InterpreterPool.install()
    state.on_dags_parsed = pool.preload_for_dags
    return {"interpreter pool": pool.replenish_forever}


def configure_engine(engine: Any) -> None:
    """Configure `engine`, a SQLAlchemy engine of the metadata database."""
    from daglab.airflow_runtime.required.sqlite_workarounds import buffer_query_results

    buffer_query_results(engine)
    if Optimization.SUBSECOND_CLOCK.is_enabled:
        from daglab.airflow_runtime.optimizations.sqlite import use_subsecond_clock

        use_subsecond_clock(engine)
    if Optimization.NO_FSYNC.is_enabled:
        from daglab.airflow_runtime.optimizations.sqlite import disable_fsync_on_commit

        disable_fsync_on_commit(engine)


def prepare_api_routes() -> None:
    """Apply the optimizations that must precede the import of Airflow's API routes."""
    if Optimization.DEPENDENCY_CACHE.is_enabled:
        from daglab.airflow_runtime.optimizations import fastapi_dependencies

        fastapi_dependencies.cache_dependency_analysis()
    if Optimization.INLINE_DEPENDENCIES.is_enabled:
        from daglab.airflow_runtime.optimizations import fastapi_dependencies

        fastapi_dependencies.disable_dependency_thread_pool()
    if Optimization.SINGLE_API_VERSION.is_enabled:
        from daglab.airflow_runtime.optimizations import api_server

        api_server.remove_old_execution_api_versions()


def optimize_api_app(app: Any) -> None:
    """Apply the optimizations that need Airflow's ASGI application `app` to exist."""
    if Optimization.LIST_AUTHORIZATION.is_enabled:
        from daglab.airflow_runtime.optimizations import api_server

        api_server.authorize_lists_by_role()
    if Optimization.TOKEN_CACHE.is_enabled:
        from daglab.airflow_runtime.optimizations import api_server

        api_server.cache_token_validation()
    if Optimization.INLINE_SQLITE_READS.is_enabled:
        from daglab.airflow_runtime.optimizations import api_server

        api_server.run_sqlite_reads_inline()
    if Optimization.EAGER_EXECUTION_API.is_enabled:
        from daglab.airflow_runtime.optimizations import api_server

        api_server.build_execution_api(app)


def prepare_workers() -> None:
    """Apply the optimizations that workers, tasks and parsers inherit from this process."""
    if Optimization.NO_EXIT_WAIT.is_enabled:
        from daglab.airflow_runtime.optimizations import task_supervisor

        task_supervisor.skip_wait_after_task_exit()
    if Optimization.NO_FIRST_HEARTBEAT.is_enabled:
        from daglab.airflow_runtime.optimizations import task_supervisor

        task_supervisor.skip_first_heartbeat()
    if USES_FORK and Optimization.PRELOAD.is_enabled:
        from daglab.airflow_runtime.optimizations.preload import preload_airflow

        preload_airflow()


def _select_executor_class() -> Any:
    if USES_FORK and Optimization.ELASTIC_EXECUTOR.is_enabled:
        from daglab.airflow_runtime.optimizations.elastic_executor import ElasticLocalExecutor

        return ElasticLocalExecutor
    if not USES_FORK and Optimization.THREADED_EXECUTOR.is_enabled:
        from daglab.airflow_runtime.spawn import executor

        executor.make_secrets_masker_thread_local()
        return executor.ThreadedExecutor
    from daglab.airflow_runtime.required.executor import ReportingLocalExecutor

    return ReportingLocalExecutor


def create_scheduler_component(state: SharedState) -> Component:
    """Import the scheduler's modules, and return the function that runs it."""
    from airflow.utils.process_utils import set_component_mp_start_method

    from daglab.airflow_runtime.required.scheduler import LoopTimer, Scheduler

    executor_class = _select_executor_class()

    def run_scheduler() -> None:
        set_component_mp_start_method("scheduler")
        executor = executor_class()
        timer = LoopTimer(state)
        run_conditions: list[Callable[[], bool]] = []
        if Optimization.SCHEDULER_BACKOFF.is_enabled:
            from daglab.airflow_runtime.optimizations.scheduler_backoff import SchedulerBackoff

            timer = SchedulerBackoff(state, executor)
            run_conditions.append(timer.should_create_runs)
        if Optimization.SKIP_SCHEDULER_QUERIES.is_enabled:
            from daglab.airflow_runtime.optimizations import skip_empty_queries

            skip_empty_queries.skip_empty_scheduler_queries()
            run_conditions.append(skip_empty_queries.has_pending_run_triggers)
        if run_conditions:
            from daglab.airflow_runtime.optimizations.conditional_scheduler import (
                ConditionalScheduler,
            )

            ConditionalScheduler(state, executor, timer, run_conditions).run_as_job()
        else:
            Scheduler(state, executor, timer).run_as_job()

    return run_scheduler


def create_dag_processor_component(state: SharedState) -> Component:
    """Import the DAG processor's modules, and return the function that runs it."""
    from daglab.airflow_runtime.required.dag_processor import DagProcessor, run_dag_processor

    processor_class = DagProcessor
    if Optimization.SKIP_PROCESSOR_QUERIES.is_enabled:
        from daglab.airflow_runtime.optimizations import skip_empty_queries

        processor_class = skip_empty_queries.SkipEmptyQueriesProcessor
    return lambda: run_dag_processor(state, processor_class)


def create_triggerer_component(state: SharedState) -> Component:
    """Import the triggerer's modules, and return the function that runs it."""
    from airflow.cli.commands.triggerer_command import triggerer_run
    from airflow.configuration import conf

    def run_triggerer() -> None:
        if Optimization.LAZY_TRIGGERER.is_enabled:
            from daglab.airflow_runtime.optimizations.lazy_triggerer import wait_for_first_trigger

            wait_for_first_trigger(state)
        triggerer_run(
            skip_serve_logs=True,
            capacity=conf.getint("triggerer", "capacity"),
            triggerer_heartrate=conf.getfloat("triggerer", "job_heartbeat_sec"),
        )

    return run_triggerer
