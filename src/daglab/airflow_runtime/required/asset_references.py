"""Updates Airflow's references from DAGs and tasks to assets immediately after a parse."""

from typing import Any

from airflow.dag_processing.collection import AssetModelOperation
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models import DagModel, asset
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

# The keys are attributes of AssetModelOperation. These map a DAG id to its references.
_REFERENCE_MODELS = {
    "schedule_asset_references": asset.DagScheduleAssetReference,
    "schedule_asset_alias_references": asset.DagScheduleAssetAliasReference,
    "inlet_references": asset.TaskInletAssetReference,
    "outlet_references": asset.TaskOutletAssetReference,
}
# These attributes hold (DAG id, name or URI) pairs, one for each `Asset.ref`.
_ASSET_REF_MODELS = {
    "schedule_asset_name_references": asset.DagScheduleAssetNameReference,
    "schedule_asset_uri_references": asset.DagScheduleAssetUriReference,
}


def refresh_asset_references(session: Session, parsed_dags: list[Any]) -> None:
    """Delete obsolete asset references, then activate assets and record their conflicts.

    Airflow keeps a DAG's old references if an edit removes the file's last reference of that type,
    and the scheduler activates assets only once a minute.
    """
    asset_operation = AssetModelOperation.collect({dag.dag_id: dag for dag in parsed_dags})
    for attribute, model in (_REFERENCE_MODELS | _ASSET_REF_MODELS).items():
        references = getattr(asset_operation, attribute)
        if attribute in _REFERENCE_MODELS:
            referring_dag_ids = {dag_id for dag_id, targets in references.items() if targets}
        else:
            referring_dag_ids = {dag_id for dag_id, _ in references}
        dag_ids_without_references = [
            dag.dag_id for dag in parsed_dags if dag.dag_id not in referring_dag_ids
        ]
        stale_dag_ids = select(DagModel.dag_id).where(DagModel.is_stale)
        if attribute == "inlet_references":
            # As in stock Airflow, an inlet survives an import error, which keeps the asset's state.
            stale_dag_ids = stale_dag_ids.where(~DagModel.has_import_errors)
        statement = delete(model).where(
            model.dag_id.in_(dag_ids_without_references) | model.dag_id.in_(stale_dag_ids)
        )
        session.execute(statement.execution_options(synchronize_session=False))
    SchedulerJobRunner._update_asset_orphanage(SchedulerJobRunner, session=session)
