"""Executes a notebook with papermill in a private kernel, and reports each output as it arrives."""

import logging
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines

from daglab.grading.runner.sandbox_base import get_temp_directory

KERNEL_START_TIMEOUT_SECONDS = 180
_ENGINE_NAME = "daglab"

OutputCallback = Callable[[dict[str, Any]], None]  # receives one nbformat output


class _StreamingClient(PapermillNotebookClient):
    """A notebook client that passes each cell output to `on_output`."""

    on_output: OutputCallback

    def process_message(self, *args: Any, **kwargs: Any) -> Any:
        """Handle one kernel message, and report the output that it creates, if any."""
        output = super().process_message(*args, **kwargs)
        if output:
            self.on_output(output)
        return output


class _StreamingEngine(Engine):
    """The papermill engine that uses `_StreamingClient`."""

    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> Any:
        """Execute the notebook of `nb_man` with the `options` of `execute_notebook`."""
        client = _StreamingClient(
            nb_man,
            kernel_name=kernel_name,
            kernel_manager_class=options["kernel_manager_class"],
            startup_timeout=KERNEL_START_TIMEOUT_SECONDS,
            shutdown_kernel="immediate",
            log=logging.getLogger("papermill"),
        )
        client.on_output = options["on_output"]
        return client.execute()


papermill_engines.register(_ENGINE_NAME, _StreamingEngine)


def _create_kernel_manager_class(directory: Path) -> type:
    """Return a manager for a kernel of this Python, with its Unix sockets in `directory`."""
    argv = [sys.executable, "-P", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    argv += ["--HistoryManager.enabled=False", "--InteractiveShellApp.ignore_cwd=True"]
    environment = {"IPYTHONDIR": str(directory), "TMPDIR": str(directory)}

    class PrivateKernelManager(AsyncKernelManager):
        """Ignores the installed kernel specifications, and opens no TCP port."""

        def __init__(self, **options: Any) -> None:
            super().__init__(**options, transport="ipc", ip=str(directory / "k"))
            self.connection_file = str(directory / "kernel.json")

        @property
        def kernel_spec(self) -> KernelSpec:
            """The command and environment of the kernel."""
            return KernelSpec(argv=argv, env=environment, language="python")

    return PrivateKernelManager


def execute_notebook(path: Path, parameters: dict[str, Any], on_output: OutputCallback) -> str:
    """Execute the notebook `path` with `parameters`, and return the executed notebook as JSON.

    `on_output` is called with each cell output as it arrives. A failed cell raises an exception.
    """
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # the caller reports failures
    with tempfile.TemporaryDirectory(
        prefix="daglab-", dir=get_temp_directory(), ignore_cleanup_errors=True
    ) as directory:
        notebook = papermill.execute_notebook(
            nbformat.read(path, as_version=4),
            None,
            parameters,
            engine_name=_ENGINE_NAME,
            progress_bar=False,
            kernel_manager_class=_create_kernel_manager_class(Path(directory)),
            on_output=on_output,
        )
    notebook.metadata.papermill.update(input_path=path.name)
    return nbformat.writes(notebook) + "\n"
