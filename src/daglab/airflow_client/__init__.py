"""The client of Airflow's REST API: saves DAG files, triggers DAG runs and reads their results."""
