"""The check that a Connection URI passes before Airflow parses it."""

from urllib.parse import quote, urlsplit

from hypothesis import given
from hypothesis import strategies as st

from daglab.airflow_client.connection_uris import has_valid_delimiters

FIELD_VALUES = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12)
DELIMITERS = st.text("/?#@:=&1a", max_size=4)


@given(FIELD_VALUES, FIELD_VALUES, FIELD_VALUES, st.sampled_from(["", "https://"]))
def test_escaped_uri_is_accepted(login, password, schema, protocol):
    login, password, schema = (quote(value, safe="") for value in (login, password, schema))
    assert has_valid_delimiters(f"my-type://{protocol}{login}:{password}@db:1/{schema}?a={login}")


@given(DELIMITERS, DELIMITERS)
def test_uri_is_accepted_only_if_password_parses_unchanged(prefix, suffix):
    password = f"{prefix}hunter{suffix}"
    uri = f"http://user.name:{password}@host/path"
    assert has_valid_delimiters(uri) == (urlsplit(uri).password == password)
