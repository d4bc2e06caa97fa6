"""The shop's bucket in MinIO, for tasks."""

import io
import json
from functools import cache

from airflow.sdk import Connection
from minio import Minio

BUCKET = "shop"


@cache
def client():
    conn = Connection.get("minio")
    endpoint = conn.host  # "host" or "host:port"
    if conn.port:
        endpoint = f"{conn.host.split(':')[0]}:{conn.port}"
    return Minio(endpoint, conn.login, conn.password, secure=conn.schema == "https")


def write(key, data: bytes):
    client().put_object(BUCKET, key, io.BytesIO(data), len(data))


def read(key) -> bytes:
    return client().get_object(BUCKET, key).data


def write_json(key, value):
    write(key, json.dumps(value).encode())


def read_json(key):
    return json.loads(read(key))


def keys(prefix):
    found = client().list_objects(BUCKET, prefix, recursive=True)
    return sorted(item.object_name for item in found)


def remove(key):
    client().remove_object(BUCKET, key)
