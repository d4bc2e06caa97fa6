"""A middleware that synchronizes API requests with the scheduler."""

import asyncio
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext

from fastapi.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from daglab.airflow_runtime.shared_state import SharedState

_MISSING_RUN_MESSAGE = (
    "The DAG run {run_id} of the DAG {dag_id} does not exist.\n\n"
    "daglab.check deletes the earlier DAG runs of an exercise before it starts. daglab.remove and\n"
    "`daglab reset` also delete DAG runs. Run the cell again to get a new DAG run and a new link.\n"
)
# The scheduler marks finished backfills as completed only every 30 seconds. Until then, Airflow
# rejects the next backfill of the same DAG.
_COMPLETE_BACKFILLS_STATEMENT = """
UPDATE backfill SET completed_at = strftime('%Y-%m-%d %H:%M:%f000', 'now')
WHERE completed_at IS NULL AND NOT EXISTS (
    SELECT 1 FROM dag_run WHERE backfill_id = backfill.id AND state IN ('queued', 'running')
)"""


class WriteLockMiddleware:
    """Holds the write lock during requests that can delete rows, and wakes the scheduler.

    It also deletes the logs of a deleted DAG, and answers a link to a deleted DAG run with an
    explanation.
    """

    def __init__(self, app: ASGIApp, state: SharedState) -> None:
        self._app = app
        self._state = state
        self._database = state.connect_to_database()
        self._request_lock = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = scope.get("method", "GET")
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if method == "GET" and (message := self._describe_missing_run(path)):
            await PlainTextResponse(message, 404)(scope, receive, send)
            return
        is_api_write = method != "GET" and path.startswith("/api/")
        # A clear or a backfill replaces rows, and a bulk update (PATCH) can delete rows.
        can_delete_rows = is_api_write and (
            method != "POST" or "/clear" in path or "/backfills" in path
        )
        async with self._hold_write_lock() if can_delete_rows else nullcontext():
            if can_delete_rows and "/backfills" in path:
                # In a thread: a request that holds SQLite's lock needs the event loop to finish.
                await asyncio.to_thread(self._complete_finished_backfills)
            await self._app(scope, receive, send)
            if method == "DELETE" and (match := re.fullmatch(r"/api/v2/dags/([\w.-]+)", path)):
                self._delete_orphaned_logs(dag_id=match[1])
        if is_api_write:
            self._state.scheduler_wakeup.notify()

    @asynccontextmanager
    async def _hold_write_lock(self) -> AsyncIterator[None]:
        """Hold the write lock within the block.

        Only one request at a time waits for the lock in a thread. Otherwise waiting requests could
        occupy every thread of the event loop's pool, while the lock's holder needs one.
        """
        async with self._request_lock:
            await asyncio.to_thread(self._state.write_lock.acquire)
            try:
                yield
            finally:
                self._state.write_lock.release()

    def _complete_finished_backfills(self) -> None:
        """Mark each backfill that has no active DAG run as completed."""
        with closing(self._state.connect_to_database()) as database, database:
            database.execute(_COMPLETE_BACKFILLS_STATEMENT)

    def _describe_missing_run(self, path: str) -> str | None:
        """Return a message if `path` is the UI page of a DAG run that does not exist."""
        match = re.match(r"/dags/([^/]+)/runs/([^/]+)", path)
        query = "SELECT 1 FROM dag_run WHERE dag_id = ? AND run_id = ?"
        if match is None or self._database.execute(query, match.groups()).fetchall():
            return None
        dag_id, run_id = match.groups()
        return _MISSING_RUN_MESSAGE.format(dag_id=dag_id, run_id=run_id)

    def _delete_orphaned_logs(self, dag_id: str) -> None:
        """Delete the logs of `dag_id` if the DAG no longer exists."""
        if not self._database.execute("SELECT 1 FROM dag WHERE dag_id = ?", [dag_id]).fetchall():
            shutil.rmtree(self._state.log_directory / f"dag_id={dag_id}", ignore_errors=True)
