"""Routes that apply Airflow's own URI parser and secrets masker to Connections and Variables."""

import json
from http import HTTPStatus
from typing import Annotated, Any

from airflow._shared.secrets_masker import redact
from airflow.exceptions import AirflowException
from airflow.models import Connection
from fastapi import APIRouter, Body, HTTPException


def create_router() -> APIRouter:
    """Return the routes that parse a Connection URI and mask a Variable's value."""
    router = APIRouter()

    @router.post("/parse-connection-uri")
    def parse_connection_uri(uri: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
        """Return the Connection fields in `uri`, or status 400 if it is invalid."""
        conn_type, _, remainder = uri.partition("://")
        protocol, separator, address = remainder.partition("://")
        if separator and protocol.isalnum():
            # Airflow removes every occurrence of "<conn_type>://", so `http://http://host` would
            # lose its protocol. An uppercase protocol is not removed, and Airflow still parses it.
            remainder = f"{protocol.upper()}://{address}"
        try:
            connection = Connection(uri=f"{conn_type.lower()}://{remainder}")
            extra = json.loads(connection.extra or "{}")
        except AirflowException, ValueError:
            extra = None  # The exception can quote the password, so it is discarded.
        if not isinstance(extra, dict):
            raise HTTPException(HTTPStatus.BAD_REQUEST, "The Connection URI is invalid.")
        field_names = ("conn_type", "host", "port", "schema", "login", "password")
        fields = {name: getattr(connection, name) for name in field_names}
        return fields | {"extra": json.dumps(extra)}

    @router.post("/mask-variable")
    def mask_variable(key: Annotated[str, Body()], value: Annotated[str, Body()]) -> str:
        """Return `value`, masked if `key` is sensitive, or with its sensitive JSON fields masked.

        Airflow's REST API parses a secret of only digits as a JSON number, and does not mask it.
        """
        masked_value = str(redact(value, key))
        try:
            document = json.loads(masked_value)
        except ValueError:
            return masked_value
        masked_document = redact(document, key)
        return masked_value if masked_document == document else json.dumps(masked_document)

    return router
