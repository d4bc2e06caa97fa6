"""The runtime's options and its FastAPI cache match the installed Airflow."""

import json

import pytest

from daglab.stack.settings import AIRFLOW_OPTIONS
from support.airflow_process import run_with_airflow

CHECK_OPTIONS_PROGRAM = f"""
from airflow.configuration import conf

for section, options in {AIRFLOW_OPTIONS!r}.items():
    known_options = conf.configuration_description[section]["options"]
    for option in options:
        assert option in known_options, f"Airflow has no option [{{section}}] {{option}}"
"""

PRINT_OPENAPI_PROGRAM = """
import json
from daglab.airflow_runtime.optimizations import fastapi_dependencies
{patch_statement}
from airflow.api_fastapi.app import cached_app
print(json.dumps(cached_app(apps="core").openapi()))
"""


def get_openapi_schema(directory, patch_statement=""):
    program = PRINT_OPENAPI_PROGRAM.format(patch_statement=patch_statement)
    return json.loads(run_with_airflow(program, directory).splitlines()[-1])


def test_options_exist(tmp_path):
    run_with_airflow(CHECK_OPTIONS_PROGRAM, tmp_path)


@pytest.mark.slow
def test_dependency_cache_keeps_openapi_schema(tmp_path):
    expected_schema = get_openapi_schema(tmp_path)
    actual_schema = get_openapi_schema(tmp_path, "fastapi_dependencies.cache_dependency_analysis()")
    assert len(expected_schema["paths"]) > 50
    assert actual_schema == expected_schema
