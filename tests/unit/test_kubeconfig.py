"""The kubeconfig that tasks receive."""

import os
import stat
from pathlib import Path

import pytest
import yaml

from daglab.errors import DaglabError
from daglab.stack.kubernetes import CONTEXT_ENV_VAR, build_kubernetes_environment
from daglab.stack.settings import build_airflow_environment
from daglab.workspace import Workspace


def build_kubeconfig(context_name, user_config):
    return {
        "current-context": context_name,
        "contexts": [
            {"name": context_name, "context": {"cluster": context_name, "user": context_name}}
        ],
        "clusters": [{"name": context_name, "cluster": {"certificate-authority": "ca.crt"}}],
        "users": [{"name": context_name, "user": user_config}],
    }


@pytest.fixture(autouse=True)
def user_kubeconfigs(tmp_path, monkeypatch):
    """Set KUBECONFIG to the files `work` and `kind`, each with one context of the same name."""
    users = {"work": {"token": "secret"}, "kind": {"exec": {"command": "bin/login"}}}
    for name, user in users.items():
        (tmp_path / name).write_text(yaml.safe_dump(build_kubeconfig(name, user)))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in users))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "cluster.invalid")
    monkeypatch.delenv(CONTEXT_ENV_VAR, raising=False)


def test_no_cluster_by_default(tmp_path):
    environment = build_airflow_environment(Workspace(tmp_path), tmp_path)
    assert environment["KUBECONFIG"] == os.devnull
    assert not environment["KUBERNETES_SERVICE_HOST"]


def test_only_selected_context_is_copied(tmp_path, monkeypatch):
    monkeypatch.setenv(CONTEXT_ENV_VAR, "kind")
    kubeconfig_path = Path(build_kubernetes_environment(tmp_path / "home")["KUBECONFIG"])
    config = yaml.safe_load(kubeconfig_path.read_text())
    assert config["current-context"] == "kind"
    assert [len(config[section]) for section in ("contexts", "clusters", "users")] == [1, 1, 1]
    assert config["clusters"][0]["cluster"] == {"certificate-authority": str(tmp_path / "ca.crt")}
    assert config["users"][0]["user"] == {"exec": {"command": str(tmp_path / "bin/login")}}
    assert stat.S_IMODE(kubeconfig_path.stat().st_mode) == 0o600


def test_unknown_context(tmp_path, monkeypatch):
    monkeypatch.setenv(CONTEXT_ENV_VAR, "knid")
    with pytest.raises(DaglabError, match="Available contexts: kind, work"):
        build_kubernetes_environment(tmp_path)


@pytest.mark.parametrize("content", ["token: secret: [", "- secret", "contexts: [secret]"])
def test_invalid_kubeconfig_error_omits_content(content, tmp_path, monkeypatch):
    monkeypatch.setenv(CONTEXT_ENV_VAR, "kind")
    (tmp_path / "work").write_text(content)
    with pytest.raises(DaglabError, match="work is not a valid kubeconfig") as exception_info:
        build_kubernetes_environment(tmp_path)
    assert "secret" not in str(exception_info.value).replace(str(tmp_path), "")
