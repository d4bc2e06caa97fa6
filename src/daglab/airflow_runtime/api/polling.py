"""Lets a route wait for the scheduler or the DAG processor without blocking the event loop."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from fastapi import HTTPException

from daglab.airflow_runtime.shared_state import SharedState

COMPONENT_TIMEOUT_SECONDS = 45  # enough for an overloaded machine; a slower component has hung
_POLL_INTERVAL_SECONDS = 0.05

_wakeup_event = asyncio.Event()


def _wake_waiters() -> None:
    """Wake every coroutine that is in `poll_condition`."""
    SharedState.instance.api_wakeup.clear()
    _wakeup_event.set()
    _wakeup_event.clear()


async def poll_condition(condition: Callable[[], object], timeout: float) -> bool:
    """Return True as soon as `condition()` is true, or False after `timeout` seconds.

    The condition is tested at each wakeup, and at least once in each poll interval.
    """
    asyncio.get_running_loop().add_reader(SharedState.instance.api_wakeup.fileno(), _wake_waiters)
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_INTERVAL_SECONDS):
                await _wakeup_event.wait()
    return True


async def wait_until(condition: Callable[[], object], component_name: str) -> None:
    """Wait until `condition()` is true, or raise an HTTP 503 error that names `component_name`."""
    if not await poll_condition(condition, COMPONENT_TIMEOUT_SECONDS):
        raise HTTPException(
            503,
            f"The Airflow {component_name} did not respond within {COMPONENT_TIMEOUT_SECONDS} "
            "seconds.",
        )
