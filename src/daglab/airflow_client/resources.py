"""Variables, Connections, pools, the asset state store and the Airflow version."""

import json
import re
from http import HTTPStatus
from typing import Any

from daglab.airflow_client.client import ApiClientError, Client, Json, build_path
from daglab.airflow_client.connection_uris import parse_connection_uri
from daglab.airflow_client.dags import Asset
from daglab.errors import DaglabError

MASK = "***"
_CONNECTION_ID_PATTERN = re.compile(r"[\w.-]{1,200}")


def _upsert_entity(client: Client, path: str, entity: Json) -> None:
    """Create or overwrite `entity` in the collection at `path`, with Airflow's bulk API."""
    action = {"action": "create", "entities": [entity], "action_on_existence": "overwrite"}
    response = client.patch(path, {"actions": [action]})
    # The bulk API reports a failed action in the body of a successful response.
    for error in response["create"]["errors"]:
        raise ApiClientError(error.get("status_code", HTTPStatus.BAD_REQUEST), str(error["error"]))


def serialize_variable(value: object) -> str:
    """Return the string that Airflow stores for `value`: JSON for a container, bool or None."""
    if not isinstance(value, dict | list | tuple | bool | None):
        return str(value)
    try:
        return json.dumps(value)
    except (TypeError, ValueError) as error:
        raise DaglabError(
            f"The value of a Variable must be a string or JSON: {error}. "
            "Use only strings, numbers, booleans, None, lists and dicts."
        ) from None


def set_variable(client: Client, key: str, value: object) -> None:
    """Create or overwrite the Variable `key`."""
    _upsert_entity(client, "/variables", {"key": key, "value": serialize_variable(value)})


def list_variable_keys(client: Client) -> list[str]:
    """Return the keys of all Variables."""
    return [row["key"] for row in client.get_all_pages("/variables", "variables")]


def delete_variable(client: Client, key: str) -> None:
    """Delete the Variable `key`, if it exists."""
    client.delete(build_path("variables", key))


def set_connection(client: Client, conn_id: str, uri: str) -> Json:
    """Create or replace the Connection `conn_id` from `uri`.

    Return the stored fields in a form that is safe to display: `password` is masked, and `extra`
    holds only the names of the extra fields.
    """
    if not isinstance(conn_id, str) or not _CONNECTION_ID_PATTERN.fullmatch(conn_id):
        # The value is not quoted, because a URI in this position would expose its password.
        raise DaglabError(
            "`conn_id` must have 1 to 200 characters: letters, digits, dots, dashes or underscores."
        )
    fields = parse_connection_uri(client, uri)
    client.delete(build_path("connections", conn_id))  # An update would keep the old password.
    client.post("/connections", {"connection_id": conn_id, **fields})
    return fields | {
        "password": MASK if fields["password"] else None,
        "extra": ", ".join(json.loads(fields["extra"])),
    }


def set_pool(client: Client, name: str, slots: int) -> None:
    """Create the pool `name`, or resize it, with `slots` slots."""
    _upsert_entity(client, "/pools", {"name": name, "slots": slots, "include_deferred": False})


def delete_pool(client: Client, name: str) -> None:
    """Delete the pool `name`, if it exists."""
    client.delete(build_path("pools", name))


def get_airflow_version(client: Client) -> str:
    """Return the version of the running Airflow, such as "3.4.1"."""
    return client.get("/version")["version"]


def get_asset_state(client: Client, asset: Asset) -> dict[str, Any]:
    """Return the content of the state store of `asset`, sorted by key."""
    rows = client.get_all_pages(build_path("assets", asset.id, "state-store"), "asset_state_store")
    return {row["key"]: row["value"] for row in sorted(rows, key=lambda row: row["key"])}


def clear_asset_state(client: Client, asset: Asset) -> None:
    """Delete every key in the state store of `asset`."""
    client.delete(build_path("assets", asset.id, "state-store"))
