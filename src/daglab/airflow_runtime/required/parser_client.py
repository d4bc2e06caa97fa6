"""The Execution API client that serves the requests of parser processes."""

from functools import cached_property
from typing import Any

from airflow.api_fastapi.execution_api.security import ASSET_WATCHER_ID
from airflow.configuration import conf
from airflow.dag_processing.manager import DagFileProcessorManager
from airflow.executors.base_executor import BaseExecutor
from airflow.sdk.api.client import BearerAuth, Client

# The API server accepts this subject for a caller that is not a task instance.
_TOKEN_CLAIMS = {"sub": str(ASSET_WATCHER_ID), "scope": "execution"}


class ParserClient:
    """Sends requests for Variables and Connections to the API server.

    Only callbacks make other requests, and those go to Airflow's in-process client. That client
    builds the whole Execution API at its first request, and a parse's timeout includes that time.
    """

    def __init__(self) -> None:
        self._token_generator = BaseExecutor().jwt_generator

    @cached_property
    def _in_process_client(self) -> Client:
        return DagFileProcessorManager(max_runs=0).client

    @cached_property
    def _http_client(self) -> Client:
        return Client(base_url=conf.get("core", "execution_api_server_url"), token="")

    def __getattr__(self, name: str) -> Any:
        if name not in ("variables", "connections"):
            return getattr(self._in_process_client, name)
        # Use a new token each time, because the previous one may have expired.
        self._http_client.auth = BearerAuth(self._token_generator.generate(_TOKEN_CLAIMS))
        return getattr(self._http_client, name)
