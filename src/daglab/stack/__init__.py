"""Starts, stops and configures Airflow, MinIO and JupyterLab."""
