"""Airflow's own `task`. Import it from here, and an editor reads sdk.pyi for its types."""

from airflow.sdk import task

__all__ = ["task"]
