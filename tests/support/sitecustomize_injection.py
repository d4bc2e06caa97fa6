"""Runs test code at the startup of every Python process of a stack."""

import os

from daglab.stack import processes


def inject_sitecustomize(monkeypatch, directory, source):
    """Make the services that this process starts import `source` as sitecustomize.

    The module is written to `directory`. Setting PYTHONPATH in the test is not enough, because the
    stack replaces that variable.
    """
    (directory / "sitecustomize.py").write_text(source)
    launch_process = processes.launch_process

    def launch_with_module(workspace, service, command, environment):
        search_path = filter(None, [str(directory), environment.get("PYTHONPATH")])
        environment = environment | {"PYTHONPATH": os.pathsep.join(search_path)}
        return launch_process(workspace, service, command, environment)

    monkeypatch.setattr(processes, "launch_process", launch_with_module)
