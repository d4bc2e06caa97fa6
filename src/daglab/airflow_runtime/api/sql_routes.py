"""The route that executes SQL on the course's PostgreSQL."""

from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel


class SqlRequest(BaseModel):
    """The arguments of `daglab.airflow_runtime.sql.execute_query`."""

    query: str
    session_id: str | None = None
    in_transaction: bool = False


def create_router(connection_fields: dict[str, Any]) -> APIRouter:
    """Return the router with /sql, which connects to PostgreSQL with `connection_fields`."""
    router = APIRouter()

    @router.post("/sql")
    def execute_sql(request: SqlRequest) -> dict[str, Any]:
        """Return the result of the query, or status 503 if the connection fails."""
        # Imported on first use, because most lessons never need psycopg.
        import psycopg

        from daglab.airflow_runtime.sql import execute_query

        try:
            return execute_query(
                connection_fields, request.query, request.session_id, request.in_transaction
            )
        except psycopg.Error as error:
            detail = f"The connection to PostgreSQL failed: {error}"
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, detail) from None

    return router
