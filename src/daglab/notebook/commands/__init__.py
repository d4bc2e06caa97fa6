"""The `daglab.*` commands. Each one calls Airflow or MinIO, and displays a view."""
