"""Measurement and formatting functions that the benchmarks share."""

import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from io import StringIO

import psutil
from IPython.core.interactiveshell import InteractiveShell

DAGLAB_COMMAND = (sys.executable, "-P", "-m", "daglab")


def measure_seconds(function: Callable[[], object]) -> float:
    """Call `function`, and return the elapsed seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_pss_mb(processes: Collection[psutil.Process]) -> float:
    """Return the total proportional set size of `processes`, which counts a shared page once."""
    total_bytes = 0
    for process in processes:
        with suppress(psutil.Error):
            total_bytes += process.memory_full_info().pss
    return total_bytes / 1e6


def _sum_cpu_seconds(processes: Collection[psutil.Process]) -> float:
    total_seconds = 0.0
    for process in processes:
        with suppress(psutil.Error):
            cpu_times = process.cpu_times()
            total_seconds += (
                cpu_times.user
                + cpu_times.system
                + cpu_times.children_user
                + cpu_times.children_system
            )
    return total_seconds


def measure_cpu_cores(processes: Collection[psutil.Process], duration_seconds: float = 10) -> float:
    """Return the mean number of cores that `processes` use during `duration_seconds`."""
    initial_seconds = _sum_cpu_seconds(processes)
    time.sleep(duration_seconds)
    return (_sum_cpu_seconds(processes) - initial_seconds) / duration_seconds


def format_median(values: Sequence[float], digits: int = 2) -> str:
    """Return the median of `values`, followed by their range if there are several."""
    median_text = f"{statistics.median(values):.{digits}f}"
    if len(values) == 1:
        return median_text
    return f"{median_text} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def format_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    """Return the ratio of the two medians, such as "2.03x"."""
    return f"{statistics.median(numerators) / statistics.median(denominators):.2f}x"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each of `rows` as soon as it is available."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


@contextmanager
def capture_displays() -> Iterator[StringIO]:
    """Render each display as a kernel does, including its HTML, and yield the captured text."""
    InteractiveShell.instance()
    with redirect_stdout(StringIO()) as output:
        yield output
