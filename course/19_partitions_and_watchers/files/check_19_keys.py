"""Creates the producer DAGs of the checks of lesson 19."""

from airflow.sdk import DAG, Asset, PartitionedAtRuntime, task


def create_producer_dag(name, uri):
    """Return a DAG that emits an event of the asset `name` for each of the `keys` in its conf."""
    asset = Asset(name=name, uri=uri)

    @task(outlets=[asset])
    def emit_partitions(dag_run, outlet_events):
        outlet_events[asset].add_partitions(dag_run.conf["keys"])

    with DAG(f"check_19_{name}", schedule=PartitionedAtRuntime(), tags=["check"]) as dag:
        emit_partitions()
    return dag
