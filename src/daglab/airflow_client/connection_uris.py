"""Converts a Connection URI to fields. No message quotes the URI, because it holds a password."""

import re

from daglab.airflow_client.client import ApiClientError, Client, Json
from daglab.errors import DaglabError

# An unescaped "/", "?" or "#" ends a password early. Airflow would store the rest of it in a field
# that is displayed, so a URI with "#", or with "@" after the host, is rejected.
_URI_PATTERN = re.compile(r"[a-z][a-z0-9-]*://([a-z0-9]+://)?[^/?#]*([/?][^@#]*)?", re.IGNORECASE)
_INVALID_URI_MESSAGE = (
    "The Connection URI is invalid. Write it as TYPE://LOGIN:PASSWORD@HOST:PORT/SCHEMA?NAME=VALUE, "
    "and omit the parts that you do not need. Inside a value, write / as %2F, ? as %3F, # as %23, "
    "@ as %40 and [ as %5B."
)


def has_valid_delimiters(uri: str) -> bool:
    """Return True if `uri` has a type, and no unescaped delimiter splits its password."""
    return _URI_PATTERN.fullmatch(uri) is not None


def parse_connection_uri(client: Client, uri: str) -> Json:
    """Return the Connection fields that Airflow's parser reads from `uri`.

    Raises:
        DaglabError: `uri` is invalid.
    """
    if not isinstance(uri, str) or not has_valid_delimiters(uri.strip()):
        raise DaglabError(_INVALID_URI_MESSAGE)
    try:
        return client.parse_connection_uri(uri.strip())
    except ApiClientError:
        raise DaglabError(_INVALID_URI_MESSAGE) from None
