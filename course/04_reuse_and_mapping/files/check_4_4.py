"""The check of exercise 4.4 writes this file, and runs it to test the order of the bids.

`l04_service.fetch` has a constant latency, so its responses always arrive in request order. This
DAG calls the function of `fetch_bids` with a service whose first response arrives late.
"""

import asyncio
import inspect
from itertools import chain, repeat
from pathlib import Path
from unittest.mock import patch

from airflow.sdk import dag, task

FIRST_LATENCY_SECONDS = 0.1


@dag(tags=["check"])
def check_4_4_latency():
    @task
    def fetch_with_late_response():
        """Return the result of the answer's function, or None if the function takes arguments."""
        from airflow.dag_processing.dagbag import DagBag

        dag_bag = DagBag(Path(__file__).with_name("ex_4_4.py"))
        fetch_bids = dag_bag.dags["collect_bids"].get_task("fetch_bids").python_callable
        if inspect.signature(fetch_bids).parameters:
            return None
        latencies = chain([FIRST_LATENCY_SECONDS], repeat(0))
        with patch("l04_service.asyncio") as service_asyncio:
            service_asyncio.sleep = lambda _: asyncio.sleep(next(latencies))
            result = fetch_bids()
            return asyncio.run(result) if inspect.iscoroutine(result) else result

    fetch_with_late_response()


check_4_4_latency()
