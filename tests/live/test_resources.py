"""The commands for Variables, Connections, pools and the bucket, on the live stack."""

import json
from urllib.parse import quote, urlencode

import pytest

import daglab
from daglab.airflow_client.connection_uris import parse_connection_uri
from daglab.errors import DaglabError, StackError
from support.dag_sources import save_dag

pytestmark = pytest.mark.usefixtures("read_output")


def test_dict_variable_is_json(client):
    daglab.variable("t_settings", {"a": None})
    assert json.loads(client.get("/variables/t_settings")["value"]) == {"a": None}


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("T_MINIO_SECRET_KEY", "hunter2", "***"),
        ("t_password", 1234, "***"),
        ("t_api_token", {"value": "abc"}, "***"),
        ("t_login", {"user": "ada", "password": "abc"}, '{"user": "ada", "password": "***"}'),
        ("t_price", "1.10", "1.10"),
    ],
)
def test_variable_masking(key, value, expected, read_output, client):
    daglab.variable(key, value)
    client.delete(f"/variables/{key}")
    assert read_output() == f"The Variable {key} is now {expected!r}\n"


def test_pool_slots_as_string(read_output):
    daglab.pool("t_text", "2")
    assert read_output() == "The pool t_text now has 2 slots\n"
    daglab.pool("t_text", None)


def test_task_uses_connection(read_output):
    body = """
        @task
        def use():
            api = Connection.get("t_api")
            print(api.password)
            return [api.host, api.port, len(api.password), api.extra_dejson]
        use()
    """
    save_dag("t_conn", body)
    daglab.connection("t_api", "http://me:hunter%2F22@example.org:81/v1?retries=3")
    assert daglab.run("t_conn").xcom("use") == ["example.org", 81, 9, {"retries": 3}]
    assert "hunter" not in read_output()


@pytest.mark.parametrize(
    "uri",
    [
        "http://me:hunter/22@x",
        "http://me:12/hunter@x",
        "http://me:1#hunter@x",
        "http://me:[hunter@x",
        "http://me:hunter",
        "http://me:hunter@x?__extra__=1",
        "hunter",
    ],
)
def test_invalid_connection_uri_is_not_echoed(uri, read_output):
    daglab.connection("t_invalid", uri)
    output = read_output()
    assert "The Connection URI is invalid" in output
    assert "hunter" not in output


@pytest.mark.parametrize("protocol", ["", "https://", "http://"])
@pytest.mark.parametrize("value", ["Plain", "a/b?c#d@e:[f]", "ü %41"])
def test_connection_uri_round_trip(value, protocol, client):
    encoded_value, extra_json = quote(value, safe=""), json.dumps({"key": value})
    query_string = urlencode({"__extra__": extra_json})
    uri = f"http://{protocol}{encoded_value}:{encoded_value}@db:81/{encoded_value}?{query_string}"
    assert parse_connection_uri(client, uri) == {
        "conn_type": "http",
        "host": f"{protocol}db",
        "port": 81,
        "schema": value,
        "login": value,
        "password": value,
        "extra": extra_json,
    }


@pytest.mark.parametrize(
    ("scheme", "conn_type"), [("my-type", "my_type"), ("PostgreSQL", "postgres")]
)
def test_connection_type_is_normalized(scheme, conn_type, client):
    assert parse_connection_uri(client, f"{scheme}://db")["conn_type"] == conn_type


def test_bucket_accepts_own_uri(read_output):
    bucket = daglab.bucket()
    bucket.write("t_uri/a", "1")
    assert bucket.read(f"s3://{bucket.name}/t_uri/a") == b"1"
    daglab.files(f"s3://{bucket.name}/t_uri/")
    assert read_output() == f"1 object in {bucket.name}/t_uri/\nt_uri/a\n"


def test_files_in_other_bucket(read_output):
    daglab.files("s3://other/x")
    output = read_output()
    assert "is in the bucket `other`" in output
    assert "daglab.start()" not in output


@pytest.mark.parametrize(
    "key", ["", "a//b", "../a", "x" * 2000, None], ids=lambda key: str(key)[:9]
)
def test_invalid_object_key_is_user_error(key):
    with pytest.raises(DaglabError) as error_info:
        daglab.bucket().write(key, "1")
    assert not isinstance(error_info.value, StackError)


def test_bucket_delete_is_exact():
    bucket = daglab.bucket()
    bucket.write("t_delete/1", "")
    bucket.write("t_delete/10", "")
    bucket.delete("t_delete/1")
    assert bucket.keys("t_delete/") == ["t_delete/10"]
