"""Imports Airflow once and starts its four components, which share the imported modules.

The components are forked processes, or threads on platforms where fork is unsafe. If one component
or this parent process exits, all others are terminated, so Airflow is never partially running.
"""

import gc
import importlib
import json
import os
import secrets
import signal
import sys
import threading
import traceback
import warnings
from base64 import urlsafe_b64encode
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

import psutil

from daglab.airflow_runtime import composition, task_sandbox
from daglab.airflow_runtime.composition import Component
from daglab.airflow_runtime.config import IS_PARSE_ONLY, USES_FORK
from daglab.airflow_runtime.overridden_options import describe_overridden_options
from daglab.airflow_runtime.postgres import LazyPostgresServer
from daglab.airflow_runtime.shared_state import SharedState
from daglab.airflow_runtime.watchdog import send_signal_on_exit
from daglab.file_io import write_atomic

_GC_THRESHOLD = 20_000  # about the number of objects that one API request allocates
_PARENT_EXIT_SIGNAL = signal.SIGHUP


def load_secret_keys(airflow_home: Path) -> None:
    """Load Airflow's secret keys into os.environ. The first start generates and stores them."""
    secrets_path = airflow_home / "secrets.json"
    if not secrets_path.exists():
        secret_keys = {
            "AIRFLOW__API__SECRET_KEY": secrets.token_hex(32),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
            "AIRFLOW__CORE__FERNET_KEY": urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        }
        write_atomic(secrets_path, json.dumps(secret_keys), mode=0o600)
    os.environ.update(json.loads(secrets_path.read_text()))


def kill_descendants_and_exit() -> NoReturn:
    """Send SIGKILL to all descendants of this process, and exit with status 1."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
    os._exit(1)


def fork_component(name: str, component: Component) -> int:
    """Run `component` in a child process titled "airflow `name`", and return its process id."""
    gc.freeze()  # the garbage collector would write to the shared pages, which copies them
    if pid := os.fork():
        return pid
    try:
        gc.enable()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        original_handler = signal.signal(
            _PARENT_EXIT_SIGNAL, lambda *_: kill_descendants_and_exit()
        )
        # Workers, tasks and parsers must not inherit the handler.
        os.register_at_fork(
            after_in_child=partial(_restore_parent_exit_handler, os.getpid(), original_handler)
        )
        importlib.import_module("setproctitle").setproctitle(f"airflow {name}")
        component()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _restore_parent_exit_handler(component_pid: int, handler: signal._HANDLER) -> None:
    """Set `handler` for the parent exit signal if this is a direct child of `component_pid`."""
    if os.getppid() == component_pid:
        signal.signal(_PARENT_EXIT_SIGNAL, handler)


def create_components(state: SharedState) -> dict[str, Component]:
    """Apply the patches, and return a blocking function for each Airflow component, by name.

    With fork, the components are already running and each function waits for one process. Without
    fork, each function runs its component.
    """
    composition.prepare_api_routes()
    from daglab.airflow_runtime.required import api_server

    create_app = partial(api_server.create_app, composition.optimize_api_app)
    components: dict[str, Component] = {}
    pids: dict[str, int] = {}
    if USES_FORK:  # the API server is forked first, because it does not need the imports below
        pids["api-server"] = fork_component(
            "api-server",
            lambda: api_server.serve_app(api_server.open_listener(), create_app()),
        )
    else:
        components["api-server"] = partial(
            api_server.serve_app, api_server.open_listener(), create_app()
        )

    task_sandbox.restrict_dag_processes(state)
    components["dag-processor"] = composition.create_dag_processor_component(state)
    components["scheduler"] = composition.create_scheduler_component(state)
    if not IS_PARSE_ONLY:
        components["triggerer"] = composition.create_triggerer_component(state)
    composition.prepare_workers()
    if not USES_FORK:
        return components

    for name, component in components.items():
        pids[name] = fork_component(name, component)
    send_signal_on_exit(_PARENT_EXIT_SIGNAL, list(pids.values()))
    return {name: partial(os.waitpid, pid, 0) for name, pid in pids.items()}


def run_until_first_exit(components: dict[str, Component]) -> None:
    """Run each of `components` in a daemon thread, and return when the first one exits."""
    component_exited = threading.Event()

    def run_component(name: str) -> None:
        try:
            components[name]()
        except BaseException:
            traceback.print_exc()
        print(f"The {name} exited. Stopping all other Airflow components.", flush=True)
        component_exited.set()

    gc.freeze()
    gc.enable()
    for name in components:
        threading.Thread(target=run_component, args=[name], name=name, daemon=True).start()
    component_exited.wait()


def report_overridden_options(state: SharedState) -> None:
    """Log the options in airflow.cfg that have no effect, and store them for `daglab start`."""
    from airflow.configuration import AIRFLOW_CONFIG, conf

    messages = describe_overridden_options(
        Path(AIRFLOW_CONFIG), os.environ, conf.sensitive_config_values
    )
    state.startup_warnings.write(messages=messages)
    for message in messages:
        print(message, flush=True)


def main() -> None:
    """Run Airflow and PostgreSQL until SIGTERM or the exit of a component.

    The environment variable DAGLAB_SEED holds a JSON object: the arguments of `prepare_database`,
    and under "postgres" the directory of the server's programs and the database name.
    """
    gc.disable()
    gc.set_threshold(_GC_THRESHOLD)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    airflow_home = Path(os.environ["AIRFLOW_HOME"])
    seed_data = json.loads(os.environ.pop("DAGLAB_SEED"))
    load_secret_keys(airflow_home)
    os.environ["AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE"] = str(not IS_PARSE_ONLY)
    postgres_options = seed_data.pop("postgres")
    with LazyPostgresServer(
        airflow_home, postgres_options["programs"], postgres_options["database"]
    ) as postgres:
        os.register_at_fork(after_in_child=postgres.listener.close)
        seed_data["connections"]["postgres_default"] = postgres.connection_fields
        state = SharedState(airflow_home, postgres.connection_fields, seed_data)
        services: dict[str, Component] = {"PostgreSQL server": postgres.serve_connections}
        services |= composition.prepare_process(state)

        from airflow import settings

        from daglab.airflow_runtime.database_setup import prepare_database

        # This module warns each time that it creates a token.
        warnings.filterwarnings("ignore", module="airflow.api_fastapi.auth.tokens")
        # Configure these two instances and never the Engine class: forked tasks would inherit a
        # class-level listener, and it would run on the engines that they create.
        for engine in (settings.engine, settings.async_engine.sync_engine):
            composition.configure_engine(engine)
        prepare_database(**seed_data)
        report_overridden_options(state)
        run_until_first_exit(create_components(state) | services)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
    finally:
        kill_descendants_and_exit()
