"""The Airflow proxy in JupyterLab, `daglab airflow`, and opening the browser under WSL."""

import os
import subprocess

import httpx
import pytest

from daglab.stack import processes

pytestmark = pytest.mark.slow

DAG_API_PATH = "api/v2/dags/welcome"
PAUSE_BODY = {"is_paused": True}


def test_proxy_cli_and_wsl_browser(cli_workspace, tmp_path):
    """One test covers all three features, so that the complete stack starts only once."""
    fake_powershell = tmp_path / "powershell.exe"
    fake_powershell.write_text(f"#!/bin/sh\ncat > {tmp_path}/script.ps1\n")
    fake_powershell.chmod(0o755)
    cli_workspace.environment |= {
        "WSL_DISTRO_NAME": "Ubuntu",
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
    }
    cli_workspace.run_cli("start", "--detach")
    status = cli_workspace.get_status()
    assert (tmp_path / "script.ps1").read_text() == f"Start-Process '{status['jupyter_url']}'\n"
    airflow_processes = processes.find_processes(cli_workspace, "airflow")
    assert "postgres" not in {process.name() for process in airflow_processes}  # it starts lazily

    proxy_url, direct_url = status["airflow_proxy_url"], f"{status['airflow_url']}/"
    with httpx.Client(trust_env=False) as http:
        for path in ("", DAG_API_PATH):
            assert "/login?next=" in http.get(proxy_url + path).headers["location"]
        assert http.patch(proxy_url + DAG_API_PATH, json=PAUSE_BODY).status_code == 403
        http.get(status["jupyter_url"])  # sets the login cookie
        assert '<base href="/airflow/"' in http.get(f"{proxy_url}dags").text
        assert '<base href="/"' in http.get(f"{direct_url}dags").text
        assert http.get(direct_url + DAG_API_PATH).status_code == 401
        assert http.patch(proxy_url + DAG_API_PATH, json=PAUSE_BODY).json()["is_paused"]
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
            response = http.patch(proxy_url + DAG_API_PATH, json=PAUSE_BODY, headers=headers)
            assert response.status_code == 403

        assert "welcome" in cli_workspace.run_cli("airflow", "dags", "list", "--output", "plain")
        processes.terminate_processes(cli_workspace, "airflow")
        assert "daglab.start()" in http.get(proxy_url).text
    result = subprocess.run(
        [*cli_workspace.command, "airflow", "version"],
        env=cli_workspace.environment,
        capture_output=True,
        text=True,
    )
    assert "Airflow is not running on this machine" in result.stderr
