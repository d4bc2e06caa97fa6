"""Reduces the work of Airflow's API server at startup and for each request."""

import time
from typing import Any
from weakref import WeakSet

import aiosqlite
import airflow.api_fastapi.app
from airflow.api_fastapi.execution_api import versions
from airflow.api_fastapi.execution_api.routes import dag_runs
from cadwyn import HeadVersion, Version, VersionBundle

from daglab.airflow_runtime.optimizations.sqlite import fetch_column

_NON_BLOCKING_SQLITE_CALLS = ("cursor", "fetchall", "close", "commit", "rollback")


def remove_old_execution_api_versions() -> None:
    """Keep only the newest Execution API version. Building the older ones takes seconds."""
    bundle = versions.bundle
    newest_version = Version(bundle.versions[0].value)
    versions.bundle = VersionBundle(
        HeadVersion(), newest_version, api_version_var=bundle.api_version_var
    )
    routes = dag_runs.router.routes
    routes[:] = [route for route in routes if route.name != "get_previous_dagrun_compat"]


def authorize_lists_by_role() -> None:
    """Authorize a list request once, instead of once for each DAG or asset in a thread pool."""
    auth_manager = airflow.api_fastapi.app.get_auth_manager()

    def get_authorized_dag_ids(*, user: Any, method: str = "GET", **_: Any) -> set[str]:
        if not auth_manager.is_authorized_dag(method=method, user=user):
            return set()
        return set(fetch_column("SELECT dag_id FROM dag"))

    def get_authorized_assets(*, user: Any, method: str = "GET", **_: Any) -> set[int]:
        if not auth_manager.is_authorized_asset(method=method, user=user):
            return set()
        return set(fetch_column("SELECT id FROM asset"))

    auth_manager.get_authorized_dag_ids = get_authorized_dag_ids
    auth_manager.get_authorized_assets = get_authorized_assets


def cache_token_validation() -> None:
    """Cache the user of the last token until the next full second or the next logout.

    Tokens expire at full seconds, so nothing else can change the result of the validation.
    """
    auth_manager = airflow.api_fastapi.app.get_auth_manager()
    validate_token = auth_manager.get_user_from_token
    user_cache: dict[object, Any] = {}

    async def get_user_from_token(token: str) -> Any:
        (revoked_count,) = fetch_column("SELECT count(*) FROM revoked_token")
        cache_key = token, int(time.time()), revoked_count
        if cache_key not in user_cache:
            user = await validate_token(token)
            user_cache.clear()
            user_cache[cache_key] = user
        return user_cache[cache_key]

    auth_manager.get_user_from_token = get_user_from_token


def run_sqlite_reads_inline() -> None:
    """Make aiosqlite use its worker thread only for writes, which can wait for a lock."""
    execute_in_thread = aiosqlite.Connection._execute
    writing_connections = WeakSet[Any]()

    async def execute_call(connection: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        is_select = function.__name__ == "execute" and args[0].startswith("SELECT")
        is_non_blocking = is_select or function.__name__ in _NON_BLOCKING_SQLITE_CALLS
        if is_non_blocking and connection not in writing_connections:
            return function(*args, **kwargs)
        # If the await is cancelled, the write continues, so the connection must stay in the set.
        writing_connections.add(connection)
        result = await execute_in_thread(connection, function, *args, **kwargs)
        writing_connections.discard(connection)
        return result

    aiosqlite.Connection._execute = execute_call  # type: ignore[method-assign,assignment]


def build_execution_api(app: Any) -> None:
    """Build the routes of the Execution API in `app` now, so that the first task does not wait."""
    execution_api = next(
        route.app for route in app.routes if getattr(route, "path", "") == "/execution"
    )
    execution_api._cadwyn_initialize()
