"""Runs Airflow's API server in this process."""

import gc
import os
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from airflow.api_fastapi.app import cached_app
from airflow.configuration import conf

from daglab.airflow_runtime.shared_state import SharedState


def create_app(configure_app: Callable[[Any], None]) -> Any:
    """Return Airflow's ASGI application, after calling `configure_app` with it."""
    gc.disable()
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"
    SharedState.is_api_server = True
    app = cached_app()
    configure_app(app)
    gc.freeze()
    gc.enable()
    return app


def open_listener() -> socket.socket:
    """Bind the API port. Call it before `create_app`, so that early requests wait for the app."""
    return socket.create_server((conf.get("api", "host"), conf.getint("api", "port")))


def serve_app(listener: socket.socket, app: Any) -> None:
    """Serve the ASGI application `app` on the socket `listener`. This call blocks."""
    config = uvicorn.Config(app, access_log=False, log_config=None, timeout_keep_alive=120)
    uvicorn.Server(config).run([listener])
