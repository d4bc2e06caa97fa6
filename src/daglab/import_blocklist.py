"""Blocks two optional modules that are slow to import and unused. Import this module first.

jsonschema, which Airflow, Jupyter and nbformat import, would spend a second compiling the
rfc3987_syntax grammar for a format that none of them validates. svcs, in Airflow's execution API,
would import the aiohttp web server.
"""

import sys

for _module_name in ("rfc3987_syntax", "svcs.aiohttp"):
    sys.modules.setdefault(_module_name, None)  # type: ignore[arg-type]
