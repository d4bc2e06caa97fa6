"""The configuration of JupyterLab, standalone or under JupyterHub."""

import json
import os

from daglab.file_io import write_atomic
from daglab.stack.settings import build_base_environment
from daglab.workspace import StackEndpoints, Workspace

# Every kernel loads `%%dag` and `daglab`, so that any cell works after a kernel restart.
_IPYTHON_CONFIG = {"InteractiveShellApp": {"exec_lines": ["%load_ext daglab", "import daglab"]}}
_SERVER_CONFIG = {"ServerApp": {"jpserver_extensions": {"daglab.stack.proxy": True}}}


def configure_jupyter(
    workspace: Workspace, endpoints: StackEndpoints, extra_options: dict[str, object]
) -> tuple[list[str], dict[str, str]]:
    """Write Jupyter's config files, and return its command-line arguments and environment.

    `extra_options` maps traitlets option names to values. A list value repeats the option.
    """
    config_directory = workspace.ensure_state_directory("jupyter", "config")
    service_directory = workspace.ensure_service_directory("jupyter")
    ipython_directory = service_directory / "ipython"
    write_atomic(
        ipython_directory / "profile_default/ipython_config.json", json.dumps(_IPYTHON_CONFIG)
    )
    write_atomic(
        config_directory / "jupyter_server_config.d/daglab.json", json.dumps(_SERVER_CONFIG)
    )
    options = {
        "ServerApp.root_dir": workspace.root,
        "ServerApp.open_browser": False,
        "ServerApp.allow_root": os.geteuid() == 0,
        "LabApp.default_url": endpoints.jupyter_start_path,
        "LabApp.news_url": "None",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
        "LabApp.app_settings_dir": workspace.course.roots[0] / "assets" / "jupyterlab",
    }
    arguments = []
    for name, option_value in (options | extra_options).items():
        values = option_value if isinstance(option_value, list) else [option_value]
        arguments += [f"--{name}={value}" for value in values]
    environment = build_base_environment(workspace) | {
        "IPYTHONDIR": str(ipython_directory),
        "JUPYTER_CONFIG_DIR": str(config_directory),
        "JUPYTER_DATA_DIR": str(service_directory / "data"),
    }
    return arguments, environment
