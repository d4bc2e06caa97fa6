"""The daglab plugin. It is the only file in Airflow's plugins directory."""

from airflow.plugins_manager import AirflowPlugin

from daglab.airflow_runtime.config import IS_INSTRUMENTED
from daglab.airflow_runtime.shared_state import SharedState


class DaglabPlugin(AirflowPlugin):
    """Adds routes and middlewares to the API server, and a listener to all other processes."""

    name = "daglab"


if SharedState.is_api_server:  # the other processes do not need to import FastAPI
    from daglab.airflow_runtime.api import create_app
    from daglab.airflow_runtime.api.proxy_prefix_middleware import ProxyPrefixMiddleware
    from daglab.airflow_runtime.api.write_lock_middleware import WriteLockMiddleware

    state = SharedState.instance
    DaglabPlugin.fastapi_apps = [
        {"name": "daglab", "url_prefix": "/daglab", "app": create_app(state)}
    ]
    DaglabPlugin.fastapi_root_middlewares = [
        {"name": "daglab-proxy-prefix", "middleware": ProxyPrefixMiddleware},
        {"name": "daglab-write-lock", "middleware": WriteLockMiddleware, "args": [state]},
    ]
elif IS_INSTRUMENTED:
    from daglab.airflow_runtime.instrumentation.task_listener import TaskListener

    DaglabPlugin.listeners = [TaskListener()]
