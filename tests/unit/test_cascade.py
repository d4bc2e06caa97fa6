"""`Cascade`, against a fake Airflow."""

from types import SimpleNamespace

import pytest

from daglab.airflow_client import cascade as cascade_module
from daglab.airflow_client.blocking_reasons import BlockingKind
from daglab.airflow_client.cascade import Cascade, RunLimitError
from daglab.airflow_client.client import Client

TIMESTAMP = "2026-01-01T00:00:00+00:00"


class FakeClient(Client):
    """Waiting for a DAG run finishes it. The next scheduler loop triggers the consumer DAGs.

    `consumers_by_dag_id` maps a DAG id to the ids of the DAGs that it triggers.
    """

    def __init__(self, consumers_by_dag_id, never_finishing_dag_ids=(), paused_dag_ids=()):
        self.endpoints = SimpleNamespace(link_base_url="")
        self.dag_cache = {}
        self.consumers_by_dag_id = consumers_by_dag_id
        self.never_finishing_dag_ids = never_finishing_dag_ids
        self.paused_dag_ids = paused_dag_ids
        self.runs = {}
        self.events = []

    def create_run(self, dag_id):
        run_id = f"r{len(self.runs)}"
        dag_run = {
            "dag_id": dag_id,
            "dag_run_id": run_id,
            "state": "running",
            "run_after": TIMESTAMP,
        }
        self.runs[dag_id, run_id] = dag_run
        return dag_run

    def finish_run(self, dag_id, run_id):
        self.runs[dag_id, run_id]["state"] = "success"
        event = {
            "id": len(self.events),
            "timestamp": TIMESTAMP,
            "name": dag_id,
            "asset_id": 1,
            "uri": "",
            "extra": {},
            "partition_key": None,
            "source_dag_id": dag_id,
            "source_run_id": run_id,
            "source_task_id": "t",
            "source_map_index": -1,
            "created_dagruns": [],
        }
        self.events.append(event)

    def wait_for_runs(self, run_keys):
        for dag_id, run_id in run_keys:
            if dag_id not in self.never_finishing_dag_ids:
                self.finish_run(dag_id, run_id)
        return {key for key, run in self.runs.items() if run["state"] == "running"}

    def wait_for_scheduler_loop(self):
        for event in self.events:
            if not event["created_dagruns"]:
                runs = map(self.create_run, self.consumers_by_dag_id.get(event["name"], []))
                event["created_dagruns"] = [run | {"run_id": run["dag_run_id"]} for run in runs]
        return set()

    def request(self, method, path, body=None, **query):
        match method, path.split("/")[3:]:
            case "POST", ["dags", dag_id, "dagRuns"]:
                return self.create_run(dag_id)
            case "GET", ["dags", "~", "dagRuns"]:
                active_runs = [run for run in self.runs.values() if run["state"] == "running"]
                return {"dag_runs": active_runs, "total_entries": 0}
            case "GET", ["assets", "events"]:
                return {"asset_events": self.events, "total_entries": 0}
            case _, ["dags", dag_id, "dagRuns", run_id]:
                self.runs[dag_id, run_id] |= body or {}
                return dict(self.runs[dag_id, run_id])
            case "GET", ["dags", dag_id]:
                return {"is_stale": False, "is_paused": dag_id in self.paused_dag_ids}
        return None


def trigger_and_follow_cascade(client, timeout=5, dag_ids=None):
    cascade = Cascade(client, dag_ids)
    cascade.trigger("a")
    cascade.follow(timeout)
    return cascade


def list_dag_ids(cascade):
    return [run.dag_id for run in cascade.runs]


def test_producers_are_listed_before_consumers():
    cascade = trigger_and_follow_cascade(FakeClient({"a": ["c", "b"], "b": ["d"], "c": ["d"]}))
    assert list_dag_ids(cascade) == ["a", "b", "c", "d", "d"]
    assert cascade.ok
    assert cascade.is_complete


def test_unrelated_runs_are_ignored():
    client = FakeClient({"a": ["b", "x"]}, never_finishing_dag_ids=["x", "z"])
    client.create_run("z")
    assert list_dag_ids(trigger_and_follow_cascade(client, dag_ids=["a", "b"])) == ["a", "b"]


@pytest.mark.parametrize(
    ("paused_dag_ids", "expected_kind"),
    [(["b"], BlockingKind.PAUSED_DAG), ([], BlockingKind.NO_READY_TASK)],
)
def test_timeout_sets_blocking_reason(paused_dag_ids, expected_kind):
    client = FakeClient({"a": ["b"]}, never_finishing_dag_ids=["b"], paused_dag_ids=paused_dag_ids)
    cascade = trigger_and_follow_cascade(client, timeout=0.1)
    reasons = [(reason.dag_id, reason.kind) for reason in cascade.blocking_reasons]
    assert reasons == [("b", expected_kind)]
    assert (cascade.ok, cascade.is_complete) == (False, False)
    assert cascade.stop()
    assert [run.state for run in cascade.runs] == ["success", "failed"]


def test_asset_cycle_exceeds_run_limit(monkeypatch):
    monkeypatch.setattr(cascade_module, "MAX_RUNS", 5)
    client = FakeClient({"a": ["a"]})
    with pytest.raises(RunLimitError):
        trigger_and_follow_cascade(client)
    assert "running" not in {run["state"] for run in client.runs.values()}
