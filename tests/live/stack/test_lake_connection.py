"""lake.py with each way to write the server's address in the Connection `minio`."""

import subprocess
import sys
from urllib.parse import quote

import pytest

from daglab.stack.settings import build_airflow_environment
from daglab.storage import Bucket

pytestmark = pytest.mark.slow

WRITE_SCRIPT = """
import os, lake
for index, uri in enumerate(os.environ["CONNECTION_URIS"].split()):
    os.environ["AIRFLOW_CONN_MINIO"] = uri
    lake.client.cache_clear()
    lake.write_json(f"t_lake_port/{index}", index)
"""


def test_connection_port(workspace, tmp_path):
    endpoints = workspace.load_endpoints()
    host, port = endpoints.s3_url.hostname, endpoints.s3_url.port
    addresses = [
        f"{host}:{port}",  # the Host and Port fields
        quote(f"{host}:{port}"),  # the port is part of the Host field
        f"{quote(f'{host}:{port}')}:{port}",  # the port is in both fields
    ]
    credentials = ":".join(endpoints.s3_credentials)
    environment = build_airflow_environment(workspace, tmp_path) | {
        "CONNECTION_URIS": " ".join(f"generic://{credentials}@{address}" for address in addresses)
    }
    subprocess.run(
        [sys.executable, "-c", WRITE_SCRIPT], cwd=workspace.dags, env=environment, check=True
    )
    bucket = Bucket(endpoints)
    assert [bucket.read_json(key) for key in bucket.keys("t_lake_port/")] == [0, 1, 2]
    bucket.clear("t_lake_port/")
