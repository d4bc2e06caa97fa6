"""Writes the pod of a Kubernetes task as YAML. Arguments: DAG_FILE DAG_ID TASK_ID OUTPUT_FILE.

This module imports Airflow, so it runs in a separate process with a temporary AIRFLOW_HOME.
"""

import sys
from pathlib import Path


def render_pod_yaml(dag_file: Path, dag_id: str, task_id: str) -> str:
    """Return the YAML of the pod that `task_id` would create. Exit if `dag_file` has an error."""
    import yaml
    from airflow.dag_processing.dagbag import DagBag
    from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator

    sys.path.append(str(dag_file.parent))
    dag_bag = DagBag(dag_file)
    if dag_bag.import_errors:
        sys.exit("\n".join(dag_bag.import_errors.values()))
    pod = dag_bag.dags[dag_id].get_task(task_id).build_pod_request_obj(dry_run=True)
    return yaml.safe_dump(_remove_empty_fields(PodGenerator.serialize_pod(pod)), sort_keys=False)


def _remove_empty_fields(value: object) -> object:
    """Return `value` without the empty lists and dicts that Airflow adds to every pod."""
    if isinstance(value, dict):
        return {
            key: _remove_empty_fields(item) for key, item in value.items() if item not in ([], {})
        }
    if isinstance(value, list):
        return [_remove_empty_fields(item) for item in value]
    return value


def main() -> None:
    """Render the pod that the command line names, and write it to OUTPUT_FILE."""
    dag_file, dag_id, task_id, output_file = sys.argv[1:]
    pod_yaml = render_pod_yaml(Path(dag_file), dag_id, task_id)
    Path(output_file).write_text(pod_yaml, encoding="utf-8")


if __name__ == "__main__":
    main()
