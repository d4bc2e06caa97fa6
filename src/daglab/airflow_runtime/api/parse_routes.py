"""The routes that wait until Airflow has parsed the current contents of dags/."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from airflow.configuration import conf
from airflow.utils.file import find_enclosing_file
from fastapi import APIRouter, HTTPException

from daglab.airflow_runtime.api.polling import COMPONENT_TIMEOUT_SECONDS, poll_condition, wait_until
from daglab.airflow_runtime.required.parse_dependencies import is_up_to_date
from daglab.airflow_runtime.shared_state import SharedState

TIMEOUT_RETRY_DELAY_SECONDS = 20  # a parse may have timed out because the machine was overloaded


def create_router(state: SharedState) -> APIRouter:
    """Return the routes that wait for the DAG processor and report its parse results."""
    router = APIRouter()
    database = state.connect_to_database()
    dag_directory = Path(conf.get("core", "dags_folder"))

    def is_parsed(filename: str, requested_at: float) -> bool:
        """Return True if Airflow has seen `filename` as it was at `requested_at`, or later."""
        parse_result = state.get_parse_result_file(filename).read()
        if not parse_result:  # the file may be deleted, or excluded by .airflowignore
            scan_status = state.last_scan_status.read()
            return (
                scan_status.get("started_at", 0) > requested_at
                and filename not in scan_status["files"]
            )
        if is_up_to_date(parse_result):
            return True
        # Another notebook may have saved the file again since the request.
        return "dependencies" in parse_result and parse_result["started_at"] > requested_at

    async def wait_for_parse_result(filename: str) -> dict[str, Any]:
        """Return the current parse result of `filename`, or {} if Airflow does not list it."""
        requested_at = time.time()
        if not is_parsed(filename, requested_at):
            state.processor_wakeup.notify()
            is_file_parsed = partial(is_parsed, filename, requested_at)
            if not await poll_condition(is_file_parsed, COMPONENT_TIMEOUT_SECONDS):
                filenames = state.last_scan_status.read().get("files", [])
                pending_count = sum(not is_parsed(name, requested_at) for name in filenames)
                raise HTTPException(
                    503,
                    f"The DAG processor did not parse dags/{filename} within "
                    f"{COMPONENT_TIMEOUT_SECONDS} seconds. Files that are waiting to be parsed: "
                    f"{pending_count} of {len(filenames)}.",
                )
        return state.get_parse_result_file(filename).read()

    async def wait_for_scan() -> list[str]:
        """Request a scan of dags/, and return the files that it lists."""
        requested_at = time.time()
        state.processor_wakeup.notify()
        await wait_until(
            lambda: state.last_scan_status.read().get("started_at", 0) > requested_at,
            "DAG processor",
        )
        return state.last_scan_status.read()["files"]

    def find_dependent_files(filename: str) -> list[str]:
        """Return the files whose last parse accessed `filename` or one of its directories."""
        file_and_parent_paths = {
            str(dag_directory / path) for path in (Path(filename), *Path(filename).parents)
        }
        return [
            dependent_filename
            for dependent_filename, parse_result in state.read_parse_results().items()
            if not file_and_parent_paths.isdisjoint(parse_result.get("dependencies", ()))
        ]

    @router.post("/parse")
    async def parse_file(file: str, force: bool) -> dict[str, Any]:
        """Return the parse result of `file`. With `force`, parse it even if it is unchanged."""
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise HTTPException(
                400, f"{file!r} is outside dags/. Use a relative path such as orders.py."
            )
        timed_out_at = state.get_parse_result_file(file).read().get("timed_out_at")
        if force or (timed_out_at and time.time() > timed_out_at + TIMEOUT_RETRY_DELAY_SECONDS):
            state.invalidate_parse_result(file)
        parse_result = await wait_for_parse_result(file)
        dag_ids = parse_result.get("dag_ids", [])
        return {
            "dag_ids": dag_ids,
            "error": parse_result.get("error"),
            "timed_out": bool(parse_result.get("timed_out_at")),
            "shared_ids": state.find_duplicate_dag_ids(set(dag_ids), file),
            "is_ignored": not parse_result and (dag_directory / file).exists(),
            "was_run": parse_result.get("was_run", False),
            "slow_lines": parse_result.get("slow_lines", []),
        }

    @router.post("/parse-dag")
    async def parse_dag(dag_id: str) -> None:
        """Wait until the file that last defined `dag_id` is parsed."""
        query = "SELECT relative_fileloc FROM dag WHERE dag_id = ?"
        for (relative_fileloc,) in database.execute(query, [dag_id]).fetchall():
            path = dag_directory / relative_fileloc
            path = find_enclosing_file(path) or path  # the archive, for a zipped DAG
            await wait_for_parse_result(str(path.relative_to(dag_directory)))

    @router.post("/parse-all")
    async def parse_all_files(dependency: str | None = None) -> dict[str, str | None]:
        """Return the import error, or None, of each file, or of each reader of `dependency`."""
        filenames = find_dependent_files(dependency) if dependency else await wait_for_scan()
        return {
            filename: (await wait_for_parse_result(filename)).get("error")
            for filename in filenames
            if filename != dependency
        }

    @router.post("/parse-status")
    async def get_parse_status(timeout: float) -> dict[str, Any]:
        """Wait up to `timeout` seconds until all files are parsed, and return their status.

        "errors" has the import error, or None, of each parsed file. "pending" lists unparsed files.
        """
        requested_at = time.time()
        filenames = await wait_for_scan()
        errors_by_filename: dict[str, str | None] = {}

        def collect_parse_results() -> bool:
            """Record the error of each newly parsed file; return True if no file is pending."""
            for filename in filenames:
                if filename not in errors_by_filename and is_parsed(filename, requested_at):
                    errors_by_filename[filename] = (
                        state.get_parse_result_file(filename).read().get("error")
                    )
            return len(errors_by_filename) == len(filenames)

        await poll_condition(collect_parse_results, timeout)
        pending_filenames = [
            filename for filename in filenames if filename not in errors_by_filename
        ]
        return {"errors": dict(sorted(errors_by_filename.items())), "pending": pending_filenames}

    return router
