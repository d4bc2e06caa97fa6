"""Polling with a timeout."""

import time
from collections.abc import Callable, Iterator


def poll(
    timeout: float, initial_interval: float = 0.02, max_interval: float = 0.25
) -> Iterator[float]:
    """Yield the elapsed seconds: immediately, after each interval, and once after `timeout`.

    The interval grows with the elapsed time from `initial_interval` to `max_interval` seconds.
    """
    start_time = time.monotonic()
    while True:
        elapsed_seconds = time.monotonic() - start_time
        yield elapsed_seconds
        if elapsed_seconds >= timeout:
            return
        time.sleep(min(max_interval, initial_interval + elapsed_seconds / 50))


def wait_until[T](condition: Callable[[], T | None], description: str, timeout: float) -> T:
    """Return the first truthy result of `condition`.

    Raises TimeoutError, which names `description`, after `timeout` seconds.
    """
    for _ in poll(timeout):
        if result := condition():
            return result
    raise TimeoutError(f"Timed out after {timeout:g} s while waiting for {description}.")
