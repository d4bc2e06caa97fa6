"""Runs JupyterLab or, if the first argument is --hub, the JupyterHub single-user server."""

import sys

import daglab.import_blocklist  # noqa: F401

if __name__ == "__main__":
    if sys.argv[1] == "--hub":
        from jupyterhub.singleuser import main

        del sys.argv[1]
    else:
        from jupyterlab.labapp import main

    main()
