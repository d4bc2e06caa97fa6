"""Runs the checks on students' answers. Each module starts or calls the next one.

workers.py              runs each job in a thread or on a Dask worker
jobs.py                 executes grade.ipynb with papermill, once for each job
grader.py               the API of that notebook; retries an answer on a new stack
check_server_client.py  starts the check server; enforces limits.py with resource_monitor.py
check_server.py         starts a new stack in the sandbox, and runs the checks
sandbox_selection.py    selects the subclass of sandbox_base.py: bubblewrap.py or uid_sandbox.py
sandbox_init.py         the first process in the sandbox; runs Airflow and MinIO
"""
