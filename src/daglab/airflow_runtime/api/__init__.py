"""The routes and middlewares that the daglab plugin adds to Airflow's API server."""

from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, FastAPI

from daglab.airflow_runtime.api import (
    check_routes,
    dag_routes,
    debugger_routes,
    parse_routes,
    resource_routes,
    run_routes,
    sql_routes,
)
from daglab.airflow_runtime.shared_state import SharedState


def create_app(state: SharedState) -> FastAPI:
    """Return the application that is mounted at /daglab. Each route requires an Airflow login."""
    app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None)
    for module in (parse_routes, dag_routes, run_routes, debugger_routes, check_routes):
        app.include_router(module.create_router(state))
    app.include_router(sql_routes.create_router(state.postgres_connection))
    app.include_router(resource_routes.create_router())
    return app
