"""Opens the lessons in the user's browser, which can be outside this machine or container."""

import os
import shutil
import subprocess
import webbrowser

from daglab.stack.services import JUPYTER
from daglab.workspace import Workspace


def open_lessons(workspace: Workspace) -> None:
    """Open the JupyterLab of `workspace` in a browser, logged in."""
    url = workspace.load_endpoints().jupyter_url
    if "WSL_DISTRO_NAME" in os.environ and (powershell := shutil.which("powershell.exe")):
        escaped_url = url.replace("'", "%27")
        script = f"Start-Process '{escaped_url}'\n"
        subprocess.run([powershell, "-NoProfile", "-Command", "-"], input=script.encode())
    elif "CODESPACES" in os.environ or "REMOTE_CONTAINERS" in os.environ:
        webbrowser.open(url)  # the editor sets BROWSER to a program that forwards the URL
    else:
        # Jupyter's redirect file keeps the token out of the browser's command line.
        runtime_directory = workspace.ensure_service_directory(JUPYTER.name) / "data" / "runtime"
        redirect_files = runtime_directory.glob("jpserver-*-open.html")
        newest_file = max(redirect_files, key=lambda path: path.stat().st_mtime, default=None)
        webbrowser.open(newest_file.as_uri() if newest_file else url.partition("?")[0])
