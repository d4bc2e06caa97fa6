"""A Jupyter server extension that serves Airflow at /airflow/ to users logged in to Jupyter."""

import asyncio
import os
import time
from typing import Any
from urllib.parse import urlsplit

from jupyter_server.utils import url_path_join
from jupyter_server_proxy.handlers import ProxyHandler
from tornado.web import HTTPError, RedirectHandler

from daglab.airflow_client.client import Client
from daglab.errors import StackError
from daglab.workspace import StackEndpoints, Workspace

_TOKEN_TTL_SECONDS = 10  # short, because resetting Airflow invalidates its tokens
_LOGIN_TIMEOUT_SECONDS = 10


class _TokenCache:
    """Caches the Authorization header for the Airflow API."""

    def __init__(self) -> None:
        self._header = ""
        self._expiry_time = 0.0

    def get_authorization_header(self, endpoints: StackEndpoints) -> str:
        """Return the cached header, first logging in at `endpoints` if it has expired."""
        if time.monotonic() > self._expiry_time:
            with Client(endpoints, timeout=_LOGIN_TIMEOUT_SECONDS) as client:
                self._header = client.create_authorization_header()
            self._expiry_time = time.monotonic() + _TOKEN_TTL_SECONDS
        return self._header


class AirflowHandler(ProxyHandler):
    """Forwards requests to Airflow. ProxyHandler rejects unauthenticated requests beforehand."""

    def initialize(self, workspace: Workspace, token_cache: _TokenCache) -> None:
        """Store the route's `workspace` and `token_cache`. Tornado calls this for each request."""
        self._workspace = workspace
        self._token_cache = token_cache
        self.proxy_base = "airflow"

    async def _forward_request(self, path: str) -> None:
        # CSRF protection: the browser also sends Jupyter's cookie with requests from other pages.
        fetch_site = self.request.headers.get("Sec-Fetch-Site", "same-origin")
        if self.request.method != "GET" and (
            fetch_site != "same-origin" or not self.check_origin()
        ):
            raise HTTPError(403, "Cross-origin requests cannot modify Airflow. Use the Airflow UI.")
        try:
            endpoints = self._workspace.load_endpoints()
            self.request.headers["Authorization"] = await asyncio.to_thread(
                self._token_cache.get_authorization_header, endpoints
            )
            self.request.headers.pop("Cookie", None)
            airflow_url = urlsplit(endpoints.airflow_url)
            self.host_allowlist = [airflow_url.hostname]
            await self.proxy(airflow_url.hostname, airflow_url.port or 80, path)
        except StackError as error:
            self._send_unavailable(error)
        except ConnectionError:
            self._send_unavailable(
                StackError(f"Cannot connect to Airflow at {endpoints.airflow_url}.")
            )

    def _send_unavailable(self, error: StackError) -> None:
        self.set_status(503)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(str(error))

    http_get = head = post = put = patch = delete = _forward_request


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    proxy_path = url_path_join(server.base_url, "airflow")
    os.environ["DAGLAB_PROXY_PATH"] = proxy_path  # kernels inherit it and use it in links
    handler_arguments = {"workspace": Workspace.find(), "token_cache": _TokenCache()}
    routes = [
        (f"{proxy_path}(/.*)", AirflowHandler, handler_arguments),
        (proxy_path, RedirectHandler, {"url": f"{proxy_path}/"}),
    ]
    server.web_app.add_handlers(".*", routes)
