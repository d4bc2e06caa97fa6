"""Runs grading jobs in local threads or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import psutil
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from daglab.checking.check_result import CheckResult
from daglab.errors import DaglabError
from daglab.grading.runner import jobs
from daglab.grading.runner.jobs import Job, JobResult, build_ungraded_results
from daglab.grading.runner.limits import MB
from daglab.grading.runner.resource_monitor import kill_processes
from daglab.grading.runner.sandbox_selection import select_sandbox_class
from daglab.grading.runner.uid_sandbox import UidSandbox
from daglab.stack import binary_cache

TYPICAL_JOB_BYTES = 1536 * MB  # the kernel, the check server, Airflow and MinIO
SHUTDOWN_POLL_SECONDS = 0.2
DASK_CONNECT_TIMEOUT_SECONDS = 10
DASK_WORKER_TIMEOUT_SECONDS = 60
_RETRY_MESSAGE = (
    "The check of this answer did not finish while other students were graded in parallel. The "
    "answer will be graded again when no other answer is running."
)


def run_jobs(
    pending_jobs: Sequence[Job],
    max_workers: int | None,
    scheduler: str | None,
    on_result: Callable[[int, JobResult], None],
    report_each_exercise: bool = False,
) -> None:
    """Run `pending_jobs`, and call `on_result` with each job's index and result as it finishes.

    If CPU or memory contention can explain a result, it is first reported as ungraded.
    After all other jobs, that answer is graded alone, and `on_result` is called again.

    Args:
        pending_jobs: The jobs to run.
        max_workers: The number of local threads. None derives it from the CPUs and free memory.
        scheduler: The address of a Dask scheduler, or None to run the jobs locally.
        on_result: Called in the calling thread. It receives each result once.
        report_each_exercise: Run the jobs sequentially on this machine, and also call
            `on_result` after each exercise, with `is_partial` set.
    """
    if report_each_exercise:
        binary_cache.populate_cache()
        for job_index, job in enumerate(pending_jobs):
            _run_job_incrementally(job, partial(on_result, job_index))
        return
    thread_count = max_workers or _get_default_worker_count()
    is_parallel = len(pending_jobs) > 1 and (bool(scheduler) or thread_count > 1)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    pool = _connect_to_dask(scheduler) if scheduler else _create_thread_pool(thread_count)
    with pool as executor, Progress(*columns, disable=not Console().is_terminal) as progress:
        progress_task = progress.add_task("Grading", total=len(pending_jobs))
        index_by_future = {
            executor.submit(jobs.run_job, job): job_index
            for job_index, job in enumerate(pending_jobs)
        }
        retry_jobs: dict[int, Job] = {}
        for future in as_completed(index_by_future):
            job_index = index_by_future.pop(future)
            job_result = _wait_for_result(future, pending_jobs[job_index])
            retry_ids = [
                exercise_id
                for exercise_id, result in job_result.results.items()
                if result.may_be_load_induced
            ]
            if is_parallel and retry_ids:
                retry_jobs[job_index] = pending_jobs[job_index].select_exercises(retry_ids)
                job_result.results |= build_ungraded_results(retry_jobs[job_index], _RETRY_MESSAGE)
                job_result.will_retry = True
            on_result(job_index, job_result)
            if not job_result.will_retry:
                progress.advance(progress_task)
        for job_index, job in sorted(retry_jobs.items()):
            on_result(job_index, _wait_for_result(executor.submit(jobs.run_job, job), job))
            progress.advance(progress_task)


def _run_job_incrementally(job: Job, on_result: Callable[[JobResult], None]) -> None:
    """Report each exercise's result as it arrives, then the notebook and any remaining results."""
    reported_ids = set()

    def report_exercise(exercise_id: str, result: CheckResult) -> None:
        on_result(JobResult({exercise_id: result}, is_partial=True))
        reported_ids.add(exercise_id)

    job_result = jobs.run_job(job, report_exercise)
    remaining_results = {
        exercise_id: result
        for exercise_id, result in job_result.results.items()
        if exercise_id not in reported_ids
    }
    on_result(replace(job_result, results=remaining_results))


def _wait_for_result(future: Future[JobResult], job: Job) -> JobResult:
    """Return the result of `future`, or ungraded results for `job` if its worker failed."""
    try:
        return future.result()
    except Exception as error:  # for example, the Dask worker was lost
        return JobResult(
            build_ungraded_results(
                job, f"The grading worker failed: {error!r}. Run `daglab grade` again to retry."
            )
        )


def _get_default_worker_count() -> int:
    """Return the number of parallel jobs that the CPUs and the available memory allow."""
    if select_sandbox_class() is UidSandbox:
        return 1  # parallel stacks would share /tmp and the loopback interface
    job_count_by_memory = psutil.virtual_memory().available // TYPICAL_JOB_BYTES
    return max(1, min(os.process_cpu_count() or 1, job_count_by_memory))


@contextmanager
def _create_thread_pool(thread_count: int) -> Iterator[Executor]:
    """Yield a thread pool. On exit, kill the processes of any job that is still running."""
    binary_cache.populate_cache()
    existing_children = set(psutil.Process().children(recursive=True))

    def list_job_processes() -> list[psutil.Process]:
        return list(set(psutil.Process().children(recursive=True)) - existing_children)

    pool = ThreadPoolExecutor(thread_count)
    try:
        yield pool
    finally:
        shutdown_thread = threading.Thread(target=pool.shutdown, kwargs={"cancel_futures": True})
        shutdown_thread.start()
        shutdown_thread.join(SHUTDOWN_POLL_SECONDS)
        while shutdown_thread.is_alive():  # after an interrupt, a thread may start another kernel
            kill_processes(list_job_processes)
            shutdown_thread.join(SHUTDOWN_POLL_SECONDS)


@contextmanager
def _connect_to_dask(address: str) -> Iterator[Executor]:
    """Yield an executor for the Dask scheduler at `address`, once it has a worker."""
    try:
        from distributed import Client
    except ImportError:
        raise DaglabError(
            "--scheduler needs Dask, which is not installed. Run `daglab install dask`."
        ) from None
    try:
        client = Client(address, timeout=DASK_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DaglabError(
            f"Cannot connect to a Dask scheduler at {address} ({error}). Start the scheduler, or "
            "correct the value of --scheduler."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=DASK_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise DaglabError(
                f"The Dask scheduler at {address} has no workers after "
                f"{DASK_WORKER_TIMEOUT_SECONDS} seconds. Start a worker with "
                f"`dask worker {address}`."
            ) from None
        yield client.get_executor(pure=False)
