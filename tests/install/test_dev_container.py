"""The settings and commands of devcontainer.json, run as the Codespaces documentation describes."""

import json
import secrets

import httpx
import pytest

from daglab.polling import wait_until
from support import ROOT
from support.installation import copy_checkout, run_command

pytestmark = pytest.mark.slow

WORKSPACE_PATH = "/workspaces/daglab"


def test_attach_opens_first_lesson(image, tmp_path):
    config_text = (ROOT / ".devcontainer/devcontainer.json").read_text()
    config = json.loads(config_text.replace("${containerWorkspaceFolder}", WORKSPACE_PATH))
    assert (ROOT / ".devcontainer" / config["build"]["dockerfile"]).samefile(ROOT / "Dockerfile")
    clone = copy_checkout(tmp_path / "clone")
    container_name = f"daglab-test-{secrets.token_hex(4)}"
    (clone / "browser").write_text(f'#!/bin/sh\necho "$1" > {WORKSPACE_PATH}/opened-url\n')
    (clone / "browser").chmod(0o755)
    environment = config["containerEnv"] | {
        "CODESPACES": "true",
        "CODESPACE_NAME": "mine",
        "GITHUB_CODESPACES_PORT_FORWARDING_DOMAIN": "example.test",
        "BROWSER": f"{WORKSPACE_PATH}/browser",
    }
    options = [f"--env={name}={value}" for name, value in environment.items()]
    options += [f"--volume={clone}:{WORKSPACE_PATH}", f"--workdir={WORKSPACE_PATH}"]
    options += ["--network=none", f"--name={container_name}", "--entrypoint=sleep"]

    def run_in_container(*command, check=True):
        return run_command("docker", "exec", container_name, *command, check=check)

    run_command("docker", "run", "-d", *options, image, "600")
    try:
        attach_commands = config["postAttachCommand"]
        run_in_container("sh", "-c", attach_commands["start"])
        (port,) = config["forwardPorts"]
        opened_url = httpx.URL((clone / "opened-url").read_text().strip())
        assert str(opened_url).startswith(f"https://mine-{port}.example.test/lab/tree/work/00_")

        def get_forwarded_page(path):
            url = f"http://127.0.0.1:{port}{path}?token={opened_url.params['token']}"
            return run_in_container("curl", "-sf", "-H", f"Host: {opened_url.host}", url)

        assert "jupyter-config-data" in get_forwarded_page(opened_url.path)
        assert '<base href="/airflow/"' in get_forwarded_page("/airflow/")
        assert "42" in run_in_container("python", "-c", "import daglab; daglab.sql('SELECT 6 * 7')")

        activity_log = clone / "activity.log"
        activity_log.touch()
        run_in_container("sh", "-c", f"{attach_commands['activity']} > activity.log 2>&1 &")
        wait_until(lambda: "Last activity" in activity_log.read_text(), "an activity report", 60)
    finally:
        run_in_container("chmod", "-R", "a+rwX", WORKSPACE_PATH, check=False)
        run_command("docker", "rm", "--force", container_name)
