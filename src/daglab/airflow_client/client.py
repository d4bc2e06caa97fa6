"""HTTP requests to Airflow's REST API and to daglab's plugin: login, pagination and errors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from http import HTTPStatus
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter

from daglab.errors import DaglabError, StackError
from daglab.service_errors import build_request_error, build_service_down_error
from daglab.trace_models import Records
from daglab.workspace import ADMIN_USERNAME, StackEndpoints

Json = dict[str, Any]
RunKey = tuple[str, str]  # (dag_id, run_id)
ResourceKind = Literal["connection", "variable", "pool"]

PAGE_SIZE = 1000
MAX_ERROR_BODY_CHARACTERS = 300
_API_PREFIX = "/api/v2"
_PROBE_TIMEOUT_SECONDS = 2


class ApiClientError(DaglabError):
    """Airflow rejected the request with the 4xx code `status`. The message is Airflow's reason."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class ServiceUnavailableError(StackError):
    """Airflow responded with status 503. The same request can succeed later."""


class RequestTimeoutError(StackError):
    """Airflow accepted the connection but did not respond within the client's timeout."""


@dataclass(frozen=True)
class ParseResult:
    """The result of the latest parse of one file in dags/."""

    dag_ids: list[str]
    error: str | None
    shared_ids: dict[str, str]  # DAG id -> another file that defines the same id
    timed_out: bool = False
    is_ignored: bool = False  # .airflowignore matches the file
    was_run: bool = True  # Airflow executes a file in a subdirectory only if it can define a DAG
    slow_lines: Sequence[tuple[str, int, float]] = ()  # (file, line, seconds); for `examine` only


@dataclass(frozen=True)
class ParseStatus:
    """The DAG processor's progress through dags/."""

    errors: dict[str, str | None]  # parsed file -> its import error, or None
    pending: list[str]  # files whose current content is not parsed yet


@dataclass(frozen=True)
class DebuggerPrompt:
    """A task instance that is stopped in pdb."""

    id: str  # the task instance's UUID
    dag_id: str
    run_id: str
    task_id: str
    output: str


@dataclass(frozen=True)
class ChangedResource:
    """One of the course's Connections, Variables or pools that the user changed or deleted."""

    kind: ResourceKind
    name: str
    exists: bool


def parse_timestamp(text: str | None) -> datetime | None:
    """Parse an ISO 8601 timestamp from the API. Return None if `text` is None or empty."""
    return datetime.fromisoformat(text) if text else None


def build_path(*segments: object) -> str:
    """Join `segments` into a URL path, and percent-encode each segment."""
    return "".join(f"/{quote(str(segment), safe='~')}" for segment in segments)


def _get_error_detail(response: httpx.Response) -> str:
    """Return the reason in an error `response`: a string, a dict or a list of field errors."""
    try:
        detail = response.json()["detail"]
    except ValueError, KeyError, TypeError:
        return response.text[:MAX_ERROR_BODY_CHARACTERS] or response.reason_phrase
    if isinstance(detail, list) and all(isinstance(error, dict) for error in detail):
        return " ".join(f"`{error['loc'][-1]}`: {error['msg']}." for error in detail)
    if isinstance(detail, dict):
        return str(detail.get("reason") or detail)
    return str(detail)


def _raise_for_server_error(response: httpx.Response) -> None:
    """Raise a `StackError` if `response` has a 5xx status."""
    if not response.is_server_error:
        return
    detail = _get_error_detail(response)[:MAX_ERROR_BODY_CHARACTERS].rstrip(". \n")
    if response.status_code == HTTPStatus.SERVICE_UNAVAILABLE:
        raise build_request_error(f"{detail}.", ServiceUnavailableError)
    request = response.request
    raise build_request_error(
        f"Airflow returned status {response.status_code} for "
        f"{request.method} {request.url.path}: {detail}."
    )


@cache
def _get_records_adapter() -> TypeAdapter[Records]:
    """Return the validator of `Records`. It is slow to build, so it is built on first use."""
    return TypeAdapter(Records)


class Client:
    """A session with the Airflow at `endpoints`. `timeout` is in seconds, for each request."""

    def __init__(self, endpoints: StackEndpoints, timeout: float = 60) -> None:
        self.endpoints = endpoints
        self.dag_cache: dict[str, dict[str, Any]] = {}  # metadata fingerprint -> DAG id -> Dag
        self._timeout = timeout
        self._http = httpx.Client(
            base_url=endpoints.airflow_url,
            timeout=timeout,
            trust_env=False,
            verify=endpoints.airflow_url.startswith("https"),  # Loading certificates is slow.
            headers={"Accept": "application/json", "Accept-Encoding": "identity"},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def _send_request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send one request, and convert a transport error to a `StackError`."""
        url = self.endpoints.airflow_url
        try:
            return self._http.request(method, path, **options)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            cause = f"Cannot connect to the Airflow API at {url} ({error})."
            raise build_service_down_error(cause) from error
        except httpx.TimeoutException as error:
            cause = f"Airflow is running, but {method} {path} took more than {self._timeout:g} s."
            raise build_request_error(cause, RequestTimeoutError) from error
        except httpx.TransportError as error:
            cause = f"The connection to the Airflow API at {url} closed during a request."
            if self._is_reachable():
                raise build_request_error(cause) from error
            raise build_service_down_error(cause) from error

    def _is_reachable(self) -> bool:
        """Return True if the API server responds to a new request."""
        try:
            response = self._http.get(f"{_API_PREFIX}/version", timeout=_PROBE_TIMEOUT_SECONDS)
        except httpx.TransportError:
            return False
        return response.is_success

    def _log_in(self) -> None:
        """Request a new access token, and send it with every later request."""
        credentials = {"username": ADMIN_USERNAME, "password": self.endpoints.airflow_password}
        self._http.headers.pop("Authorization", None)
        response = self._send_request("POST", "/auth/token", json=credentials)
        _raise_for_server_error(response)
        if response.status_code != HTTPStatus.CREATED:
            raise build_service_down_error(
                f"The server at {self.endpoints.airflow_url} rejected this course's Airflow login "
                f"with status {response.status_code}. Another program may be using that port."
            )
        self._http.headers["Authorization"] = f"Bearer {response.json()['access_token']}"

    def create_authorization_header(self) -> str:
        """Log in, and return an Authorization header value that is valid for one day."""
        self._log_in()
        return self._http.headers["Authorization"]

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Send `body` as JSON to `path`, and return the JSON response, or None if it is empty.

        Query parameters whose value is None are omitted.

        Raises:
            ApiClientError: The status is 4xx.
            StackError: The status is 5xx, or there is no response.
        """
        params = {name: value for name, value in query.items() if value is not None}
        if "Authorization" not in self._http.headers:
            self._log_in()
        response = self._send_request(method, path, json=body, params=params)
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            self._log_in()  # The token has expired, or Airflow was reset.
            response = self._send_request(method, path, json=body, params=params)
        _raise_for_server_error(response)
        if not response.is_success:
            raise ApiClientError(response.status_code, _get_error_detail(response))
        return response.json() if response.content else None

    def build_ui_url(self, *segments: object) -> str:
        """Return the URL of the Airflow UI page with these path `segments`."""
        return self.endpoints.link_base_url + build_path(*segments)

    # Airflow's public API. Each `path` is relative to /api/v2.

    def get(self, path: str, **query: Any) -> Any:
        """Send a GET request, and return the JSON response."""
        return self.request("GET", _API_PREFIX + path, **query)

    def post(self, path: str, body: Any) -> Any:
        """Send a POST request with the JSON `body`, and return the JSON response."""
        return self.request("POST", _API_PREFIX + path, body)

    def patch(self, path: str, body: Any, **query: Any) -> Any:
        """Send a PATCH request with the JSON `body`, and return the JSON response."""
        return self.request("PATCH", _API_PREFIX + path, body, **query)

    def delete(self, path: str) -> None:
        """Delete the resource at `path`. Do nothing if it does not exist."""
        self._send_request_or_none("DELETE", path)

    def get_or_none(self, path: str, **query: Any) -> Any:
        """Send a GET request, and return the JSON response, or None for status 404."""
        return self._send_request_or_none("GET", path, **query)

    def _send_request_or_none(self, method: str, path: str, **query: Any) -> Any:
        try:
            return self.request(method, _API_PREFIX + path, **query)
        except ApiClientError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    def get_all_pages(self, path: str, key: str, **query: Any) -> list[Json]:
        """Return the rows under `key` from every page of the collection at `path`."""
        rows: list[Json] = []
        while page := self.get_or_none(path, limit=PAGE_SIZE, offset=len(rows), **query):
            rows += page[key]
            if not page[key] or len(rows) >= page["total_entries"]:
                break
        return rows

    # The routes of daglab's plugin, which daglab.airflow_runtime.api defines.

    def wait_until_ready(self) -> None:
        """Wait until the DAG processor has scanned dags/ and the scheduler has run one loop."""
        self.request("POST", "/daglab/ready")

    def parse_file(self, file: str, force: bool) -> ParseResult:
        """Wait until dags/`file` is parsed. With `force`, ignore an earlier parse of its text."""
        return ParseResult(**self.request("POST", "/daglab/parse", file=file, force=force))

    def wait_for_dag_parse(self, dag_id: str) -> None:
        """Wait until the current content of the file that last defined `dag_id` is parsed."""
        self.request("POST", "/daglab/parse-dag", dag_id=dag_id)

    def wait_for_all_parses(self, dependency: str | None = None) -> dict[str, str | None]:
        """Wait until every file is parsed, and return each file's import error or None.

        `dependency` limits this to the files whose last parse read that module or template.
        """
        return self.request("POST", "/daglab/parse-all", dependency=dependency)

    def get_parse_status(self, timeout: float) -> ParseStatus:
        """Wait up to `timeout` seconds for every file to be parsed, and return the progress."""
        return ParseStatus(**self.request("POST", "/daglab/parse-status", timeout=timeout))

    def get_metadata_fingerprint(self) -> str:
        """Return a digest that changes whenever a DAG's structure, state or assets change."""
        return self.request("POST", "/daglab/metadata-fingerprint")

    def get_dag_timezone(self, dag_id: str) -> str | int:
        """Return the time zone of a DAG: an IANA name, or an offset from UTC in seconds."""
        return self.request("POST", "/daglab/dag-timezone", dag_id=dag_id)

    def get_deleted_run_dag_ids(self, asset_id: int) -> dict[int, list[str]]:
        """Map each event id of an asset to the DAG ids of the deleted runs that it triggered."""
        response = self.request("POST", "/daglab/deleted-runs", asset_id=asset_id)
        return {int(event_id): dag_ids for event_id, dag_ids in response.items()}

    def wait_for_scheduler_loop(self) -> set[str]:
        """Wait for one scheduler loop. Return the UUIDs of the task instances with a process."""
        return set(self.request("POST", "/daglab/wait-for-scheduler-loop"))

    def wait_for_runs(self, run_keys: list[RunKey]) -> set[RunKey]:
        """Wait up to one second for `run_keys` to finish. Return the active runs of all DAGs."""
        active_runs = self.request("POST", "/daglab/wait-for-runs", run_keys)
        return {(dag_id, run_id) for dag_id, run_id in active_runs}

    def get_records(
        self, dag_ids: set[str], tasks: dict[str, str], include_schedules: bool
    ) -> Records:
        """Return what the instrumentation recorded about `dag_ids` and `tasks`.

        `tasks` maps task instance UUIDs to their DAG ids. `include_schedules` adds the schedule
        of every DAG that depends on assets.
        """
        body = {"dags": sorted(dag_ids), "tasks": tasks, "schedules": include_schedules}
        return _get_records_adapter().validate_python(self.request("POST", "/daglab/records", body))

    def get_debugger_prompts(self, run_keys: list[RunKey]) -> list[DebuggerPrompt]:
        """Return a prompt for each task instance of `run_keys` that is stopped in pdb."""
        return [DebuggerPrompt(**row) for row in self.request("POST", "/daglab/prompts", run_keys)]

    def send_debugger_command(
        self, prompt: DebuggerPrompt, line: str | None
    ) -> DebuggerPrompt | None:
        """Send `line` to pdb. Return the next prompt, or None if there is none within a second.

        A `line` of None only attaches to the task instance, so that it keeps waiting.
        """
        row = self.request("POST", "/daglab/command", {"task": prompt.id, "line": line})
        return DebuggerPrompt(**row) if row else None

    def execute_sql(self, query: str, session_id: str | None, in_transaction: bool) -> Json:
        """Execute `query` on the course's PostgreSQL; see `daglab.airflow_runtime.sql`."""
        body = {"query": query, "session_id": session_id, "in_transaction": in_transaction}
        return self.request("POST", "/daglab/sql", body)

    def begin_check(self, dag_ids: Collection[str]) -> list[ChangedResource]:
        """Suspend the time schedules and the catchup of asset events for `dag_ids`.

        Return the course's resources that do not have the course's value.
        """
        rows = self.request("POST", "/daglab/check/begin", sorted(dag_ids))
        return [ChangedResource(**row) for row in rows]

    def resume_schedules(self) -> None:
        """Resume the time schedules that `begin_check` suspended."""
        self.request("POST", "/daglab/check/resume-schedules")

    def mark_run_scheduled(self, dag_id: str, run_id: str) -> None:
        """Change the run type of a manually triggered DAG run to "scheduled"."""
        self.request("POST", "/daglab/check/mark-run-scheduled", dag_id=dag_id, run_id=run_id)

    def track_resource(self, kind: ResourceKind, name: str) -> None:
        """Record the value of a resource. `end_check` restores the first recorded value."""
        self.request("POST", "/daglab/check/track-resource", {"name": name}, kind=kind)

    def reset_resource(self, kind: ResourceKind, name: str) -> None:
        """Set the resource `name` of type `kind` to the course's value until `end_check`."""
        self.request("POST", "/daglab/check/reset-resource", kind=kind, name=name)

    def end_check(self, was_interrupted: bool) -> None:
        """Undo `begin_check`, and restore the resources that the check changed.

        With `was_interrupted`, a resource that was changed again after the check is kept.
        """
        self.request("POST", "/daglab/check/end", was_interrupted=was_interrupted)

    def parse_connection_uri(self, uri: str) -> Json:
        """Return the Connection fields that Airflow reads from `uri`."""
        return self.request("POST", "/daglab/parse-connection-uri", {"uri": uri})

    def mask_variable(self, key: str, value: str) -> str:
        """Return the `value` of the Variable `key` with the secrets masked by Airflow's rules."""
        return self.request("POST", "/daglab/mask-variable", {"key": key, "value": value})
