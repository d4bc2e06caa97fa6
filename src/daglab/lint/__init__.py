"""The linter behind `daglab examine`, which checks a directory of DAG files without running a task.

A temporary Airflow parses a copy of the directory. The rules combine its parse results with static
analysis, which also works on files that Airflow cannot import.
"""
