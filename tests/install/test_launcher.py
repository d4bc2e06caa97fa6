"""The launcher with Python 3.9, and `daglab install` in the resulting environment."""

import asyncio
import shutil

import pytest

from daglab.stack import install_python
from support.installation import run_command, write_wheel

pytestmark = pytest.mark.slow

AMAZON_DAG = """
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.sdk import ObjectStoragePath, asset

@asset(schedule=None)
def through_amazon():
    ObjectStoragePath("s3://shop/mine.txt", conn_id="aws_default").write_text("in the bucket")
    return S3Hook().read_key("mine.txt", "shop")
"""
SAVE_SCRIPT = f"""
import daglab
from daglab.notebook.commands.magic import save_dag_cell
save_dag_cell("a.py", {AMAZON_DAG!r})
"""
RUN_SCRIPT = """
daglab.run("through_amazon")
print(daglab.bucket().read("mine.txt"))
"""
ROLLBACK_MESSAGE = "the installed packages are unchanged."


def list_installed_packages(clone):
    return run_command(clone / ".venv/bin/uv", "pip", "freeze", cwd=clone)


def run_venv_python(clone, script):
    return run_command(clone / ".venv/bin/python", "-P", "-c", script, cwd=clone)


def test_start_and_install_provider(installed_clone):
    clone, run_launcher = installed_clone
    interpreter_info = run_venv_python(clone, "import sys; print(sys.version[:4], sys.base_prefix)")
    assert interpreter_info.split() == ["3.14", str(clone / ".python")]
    run_launcher("start", "--detach", "--no-browser")
    assert "daglab install amazon`" in run_venv_python(clone, SAVE_SCRIPT)

    original_packages = list_installed_packages(clone)
    for name, expected_message in [
        ("no-such-thing", ROLLBACK_MESSAGE),
        ("--help-me x", "not a valid provider name"),
    ]:
        result = run_launcher("install", "--", name, check=False)
        assert result.returncode
        assert expected_message in result.stderr
        assert "network" not in result.stderr
    assert "already installed" in run_launcher("install", "postgres")
    assert list_installed_packages(clone) == original_packages

    assert "has restarted Airflow" in run_launcher("install", "amazon")
    output = run_venv_python(clone, SAVE_SCRIPT + RUN_SCRIPT)
    assert "returned: 'in the bucket'" in output
    assert "b'in the bucket'" in output
    run_launcher("stop")


def test_outdated_venv_is_recreated(installed_clone, python39_prefix):
    clone, run_launcher = installed_clone
    shutil.rmtree(clone / ".venv")
    run_command(python39_prefix / "bin/python", "-m", "venv", clone / ".venv")
    (clone / ".venv/daglab-installed").write_text("an earlier release")
    run_launcher("fetch")
    assert run_command(clone / ".venv/bin/python", "-V").startswith("Python 3.14.")


def test_outdated_python_is_replaced_while_in_use(installed_clone, monkeypatch):
    clone, run_launcher = installed_clone
    for name in (".venv", ".python"):
        shutil.rmtree(clone / name)
    monkeypatch.setattr(install_python, "PYTHON_SPEC", "python=3.12")
    asyncio.run(install_python.install_interpreter(clone / ".python"))
    run_command(clone / ".python/bin/python", "-m", "venv", clone / ".venv")
    run_launcher("fetch", python=clone / ".venv/bin/python")  # as with an activated .venv
    assert run_command(clone / ".venv/bin/python", "-V").startswith("Python 3.14.")


def write_broken_provider(directory, name, requirement):
    """Write the wheel of a provider that depends on `requirement` and raises when it is loaded."""
    package = f"apache_airflow_providers_{name}"
    source = "def get_provider_info():\n    raise RuntimeError('This provider is broken.')"
    entry_points = f"[apache_airflow_provider]\nprovider_info={package}:get_provider_info"
    write_wheel(directory, package, {f"{package}.py": source}, requirement, entry_points)


@pytest.mark.parametrize(
    ("requirement", "expected_reason"),
    [("tabulate<0.10", "This provider is broken."), ("pandas<2", "the installer's error")],
)
def test_incompatible_provider_is_rolled_back(
    installed_clone, tmp_path, requirement, expected_reason
):
    clone, run_launcher = installed_clone
    write_broken_provider(tmp_path, "harmful", requirement)
    original_packages = list_installed_packages(clone)
    result = run_launcher("install", "harmful", check=False, UV_FIND_LINKS=str(tmp_path))
    assert result.returncode
    package_name, _, _ = requirement.partition("<")
    assert package_name in result.stderr  # uv reports a downgrade or a conflict
    _, _, failure_reason = result.stderr.partition(ROLLBACK_MESSAGE)
    assert expected_reason in failure_reason
    assert list_installed_packages(clone) == original_packages


@pytest.mark.skipif(not shutil.which("apt-get"), reason="requires Debian or Ubuntu")
def test_pip_is_bootstrapped_from_apt(monkeypatch, tmp_path):
    monkeypatch.setattr(install_python, "find_spec", lambda name: None)
    assert str(tmp_path) in run_command(*install_python.bootstrap_pip(tmp_path), "--version")
