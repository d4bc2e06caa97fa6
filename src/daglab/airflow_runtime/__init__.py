"""The only code that runs inside Airflow. docs/how-it-works.md lists what each part changes.

api/              the routes and middlewares of the daglab plugin
instrumentation/  records of parses and task instances, which the diagnostics read
required/         patches without which the course would hang, crash or show stale results
optimizations/    patches that only save time or memory
spawn/            the optimizations for platforms where fork is unsafe
composition.py    builds the components from the base and the enabled optimizations
inventory.toml    lists every patched name
"""
