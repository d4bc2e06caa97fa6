"""Does once, in advance, the imports and initialization that each task and parse would repeat."""

import importlib
from functools import cache
from typing import Any

from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.dagbag import BundleDagBag  # noqa: F401
from airflow.sdk import DAG, Asset, task
from airflow.sdk.execution_time import comms, task_runner
from airflow.sdk.importers import get_importer_registry
from airflow.sdk.listener import get_listener_manager
from airflow.sdk.log import redact
from airflow.serialization.serialized_objects import DagSerialization
from pydantic import JsonValue, TypeAdapter

AIRFLOW_MODULES = (
    "airflow.sdk.serde",
    "airflow.providers.standard.operators.empty",
)
LIBRARIES = ("minio", "pandas", "pyarrow.parquet", "pyarrow.dataset", "faker")


def _do_nothing() -> Any:
    return None


def _cache_type_adapters() -> None:
    """Build the pydantic adapters for supervisor messages and JSON once, not in each task."""
    get_type_adapter = cache(TypeAdapter)
    comms.TypeAdapter = task_runner.TypeAdapter = get_type_adapter
    get_type_adapter(comms.ToTask)
    get_type_adapter(JsonValue)


def preload_airflow(libraries: tuple[str, ...] = LIBRARIES) -> None:
    """Import the modules `libraries`, and initialize the parts that Airflow loads lazily."""
    for module_name in AIRFLOW_MODULES + libraries:
        importlib.import_module(module_name)
    for bundle in DagBundlesManager().get_all_dag_bundles():
        get_importer_registry(bundle.name).warm_importers()
    # Building a DAG loads the providers' decorators, the plugins and the template engine.
    with DAG("preload", schedule=[Asset("in")], auto_register=False) as dag:
        task(outlets=[Asset("out")])(_do_nothing)() >> task.bash(_do_nothing)()
    for schedule in (None, "@daily", Asset("in")):  # the first validation of each type is slow
        DAG("preload", schedule=schedule, auto_register=False)
    dag.get_template_env()
    DagSerialization.to_dict(dag)
    get_listener_manager()
    _cache_type_adapters()
    redact({"key": "value"}, "name")
