"""The client advises `daglab.start()` only when Airflow is down."""

from types import SimpleNamespace

import httpx
import pytest

from daglab.airflow_client.client import (
    ApiClientError,
    Client,
    RequestTimeoutError,
    ServiceUnavailableError,
)
from daglab.errors import StackError
from daglab.service_errors import FREE_SPACE_REMEDY
from daglab.workspace import StackEndpoints


@pytest.fixture(autouse=True)
def disk_usage(monkeypatch, tmp_path):
    usage = SimpleNamespace(free=2**40)
    monkeypatch.setenv("DAGLAB_WORKSPACE", str(tmp_path))
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    return usage


def request_dag_list(outcome, is_server_up=True):
    """Send a request to a mock Airflow that returns or raises `outcome`."""

    def handle_request(request):
        if request.url.path == "/auth/token":
            return httpx.Response(201, json={"access_token": "token"})
        if request.url.path == "/api/v2/version" and is_server_up:
            return httpx.Response(200)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    client = Client(StackEndpoints({"airflow": 1}))
    client._http = httpx.Client(
        base_url="http://mock", transport=httpx.MockTransport(handle_request)
    )
    with client:
        client.get("/dags")


@pytest.mark.parametrize("error", [httpx.ConnectError("refused"), httpx.ReadError("reset")])
def test_server_down_advises_start(error):
    with pytest.raises(StackError) as exception_info:
        request_dag_list(error, is_server_up=False)
    assert "daglab.start()" in exception_info.value.remedy


@pytest.mark.parametrize(
    ("outcome", "expected_class", "expected_cause"),
    [
        (httpx.ReadTimeout(""), RequestTimeoutError, "took more than 60 s"),
        (httpx.ReadError("reset"), StackError, "closed during a request"),
        (httpx.Response(503, json={"detail": "Busy."}), ServiceUnavailableError, "Busy."),
        (httpx.Response(500, text="Internal Server Error"), StackError, "status 500"),
    ],
)
def test_running_server_does_not_advise_start(outcome, expected_class, expected_cause):
    with pytest.raises(expected_class, match=expected_cause) as exception_info:
        request_dag_list(outcome)
    assert "daglab.start()" not in str(exception_info.value)


def test_server_error_on_full_disk(disk_usage):
    disk_usage.free = 0
    with pytest.raises(StackError, match="is full") as exception_info:
        request_dag_list(httpx.Response(500))
    assert exception_info.value.remedy == FREE_SPACE_REMEDY


def test_client_error_without_json_body():
    with pytest.raises(ApiClientError, match="Invalid HTTP request"):
        request_dag_list(httpx.Response(400, text="Invalid HTTP request"))
