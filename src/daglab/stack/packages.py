"""Installs a daglab extra or an Airflow provider without changing the versions the course needs."""

import importlib
import re
import subprocess
import sys
import tempfile
from importlib.metadata import distributions, metadata
from pathlib import Path

from daglab.errors import DaglabError
from daglab.stack import installer
from daglab.stack.settings import build_airflow_environment
from daglab.workspace import Workspace

PROVIDER_PREFIX = "apache-airflow-providers-"
_SHORT_NAME_PATTERN = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*(\[[\w,.-]+\])?")
# The pins that the patches and the lesson outputs depend on. A provider can change any other pin.
_REQUIRED_PIN_PATTERN = re.compile(
    r"(apache-airflow.*|cadwyn|faker|fastapi|ipy.*|jupyter.*|minio|numpy|pandas|pendulum|pyarrow"
    r"|pydantic|sqlalchemy|starlette|uvicorn)=="
)
_SMOKE_TEST_SCRIPT = """
import daglab.import_blocklist, airflow.api_fastapi.app, airflow.sdk.execution_time.task_runner
from airflow.plugins_manager import get_plugin_info
from airflow.sdk import task
get_plugin_info(), task.bash
"""


def _list_daglab_requirements(extra: str | None) -> list[str]:
    """Return the requirements of daglab's `extra`, or its core requirements for None."""
    requirements = metadata("daglab").get_all("Requires-Dist") or []
    if extra is None:
        return [requirement for requirement in requirements if "extra ==" not in requirement]
    return [
        requirement.partition(";")[0]
        for requirement in requirements
        if f"extra == '{extra}'" in requirement
    ]


def resolve_requirements(name: str) -> list[str]:
    """Return the requirements to install for `name`.

    `name` is a daglab extra, or a provider such as "sqlite", "microsoft.azure" or its PyPI name.
    """
    short_name = re.sub("[._]", "-", name.strip().lower()).removeprefix(PROVIDER_PREFIX)
    if not _SHORT_NAME_PATTERN.fullmatch(short_name):
        raise DaglabError(
            f"{name!r} is not a valid provider name. Pass a name such as amazon or http."
        )
    if extra_requirements := _list_daglab_requirements(short_name):
        return extra_requirements
    # Without Airflow's lower bound for the provider, uv can select a release for Airflow 2.
    airflow_requirements = " ".join(metadata("apache-airflow").get_all("Requires-Dist") or [])
    distribution_name = PROVIDER_PREFIX + short_name.partition("[")[0]
    match = re.search(rf"{re.escape(distribution_name)}(>=[\d.]+)", airflow_requirements)
    lower_bound = match[1] if match else ""
    return [PROVIDER_PREFIX + short_name + lower_bound]


def _get_installed_versions() -> dict[str, str]:
    importlib.invalidate_caches()
    return {distribution.name: distribution.version for distribution in distributions()}


def install_package(name: str) -> bool:
    """Install the extra or provider `name`. Return False if it was already installed.

    If the installation fails, is interrupted or breaks Airflow, the previous versions are restored.
    """
    requirements = resolve_requirements(name)
    previous_versions = _get_installed_versions()
    try:
        if _install_with_constraints(requirements) != 0:
            failure_reason = "See the installer's error above."
        elif _get_installed_versions() == previous_versions:
            return False
        elif import_error := _find_airflow_import_error():
            failure_reason = f"Airflow failed to load with this package: {import_error}"
        else:
            return True
    except KeyboardInterrupt:
        # Otherwise a retry would find the packages installed, without bytecode or a smoke test.
        failure_reason = "The installation was interrupted. Run the same command again to retry."
    _restore_versions(previous_versions)
    raise DaglabError(
        f"Did not install {', '.join(requirements)}; the installed packages are unchanged. "
        f"{failure_reason}"
    )


def _install_with_constraints(requirements: list[str]) -> int:
    """Install `requirements` while keeping the required pins. Return the exit code of uv."""
    pins = filter(_REQUIRED_PIN_PATTERN.match, _list_daglab_requirements(None))
    with tempfile.TemporaryDirectory() as temp_directory:
        constraints_path = Path(temp_directory, "constraints.txt")
        constraints_path.write_text("\n".join(pins))
        return installer.install_packages("--constraints", str(constraints_path), *requirements)


def _find_airflow_import_error() -> str | None:
    """Load Airflow and its providers in a subprocess. Return the error, or None on success."""
    with tempfile.TemporaryDirectory() as temp_directory:
        airflow_home = Path(temp_directory)
        smoke_test_result = subprocess.run(
            [sys.executable, "-P", "-c", _SMOKE_TEST_SCRIPT],
            env=build_airflow_environment(Workspace(airflow_home), airflow_home),
            capture_output=True,
            text=True,
        )
    if smoke_test_result.returncode == 0:
        return None
    return (
        smoke_test_result.stderr.strip().rpartition("\n")[2]
        or f"exit code {smoke_test_result.returncode}"
    )


def _restore_versions(previous_versions: dict[str, str]) -> None:
    """Uninstall and reinstall distributions until the environment matches `previous_versions`."""
    current_versions = _get_installed_versions()
    if added_names := current_versions.keys() - previous_versions.keys():
        installer.uninstall_packages(*added_names)
    changed_pins = [
        f"{name}=={version}"
        for name, version in previous_versions.items()
        if current_versions.get(name) != version
    ]
    if changed_pins:
        installer.install_packages("--no-deps", *changed_pins)
