"""Builds the sample packages in assets/packages/, so that tasks can use them offline."""

import os
import shutil
import sysconfig
import venv
import zipfile
from pathlib import Path

from flit_core.wheel import make_wheel_in

from daglab.course import Course


def build_sample_packages(airflow_home: Path, course: Course) -> dict[str, str]:
    """Build the packages of `course` in `airflow_home`. Return Airflow's environment variables.

    A provider package goes on Airflow's PYTHONPATH. Any other package is installed only in a second
    virtual environment, and pip can find its wheel. pip uses no index unless PIP_NO_INDEX=0, so a
    misspelled requirement cannot install an unknown package.
    """
    output_directory = airflow_home / "samples"
    wheel_directory = output_directory / "wheels"
    provider_directory = output_directory / "providers"
    venv_directory = output_directory / "shop-python"
    shutil.rmtree(output_directory, ignore_errors=True)
    wheel_directory.mkdir(parents=True)
    venv.create(venv_directory, symlinks=True)
    site_packages = sysconfig.get_path("purelib", "venv", vars={"base": str(venv_directory)})
    for pyproject_path in course.roots[0].glob("assets/packages/*/pyproject.toml"):
        is_provider = pyproject_path.parent.name.endswith("provider")
        with zipfile.ZipFile(make_wheel_in(pyproject_path, wheel_directory).file) as wheel:
            wheel.extractall(provider_directory if is_provider else site_packages)
    return {
        "PYTHONPATH": str(provider_directory),
        "PIP_FIND_LINKS": wheel_directory.as_uri(),
        "PIP_NO_INDEX": os.environ.get("PIP_NO_INDEX", "1"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        course.settings.other_python or "OTHER_PYTHON": str(venv_directory / "bin" / "python"),
    }
