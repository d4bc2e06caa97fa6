"""Constants and environment flags of the Airflow runtime."""

import os
import sys
from enum import StrEnum, auto

from daglab.errors import DaglabError

# The time limit for the top-level code of a DAG file in the DAG processor.
PARSE_TIMEOUT_SECONDS = 8
# benchmarks/ turns the instrumentation off to measure its overhead.
IS_INSTRUMENTED = os.environ.get("DAGLAB_RECORD") != "0"
USES_FORK = sys.platform == "linux" and os.environ.get("DAGLAB_NO_FORK") != "1"
# `daglab examine` parses DAG files, and must not schedule them.
IS_PARSE_ONLY = os.environ.get("DAGLAB_ONLY_PARSE") == "1"

OPTIMIZATIONS_ENV_VAR = "DAGLAB_OPTIMIZATIONS"  # 0 disables all optimizations
# For ablation benchmarks: a comma-separated list of `Optimization` values.
DISABLED_OPTIMIZATIONS_ENV_VAR = "DAGLAB_DISABLED_OPTIMIZATIONS"


class Optimization(StrEnum):
    """A change that only saves time or memory. composition.py applies the enabled ones."""

    IMPORT_BLOCKLIST = auto()
    INTERPRETER_POOL = auto()
    THREADED_EXECUTOR = auto()
    SUBSECOND_CLOCK = auto()
    NO_FSYNC = auto()
    DEPENDENCY_CACHE = auto()
    INLINE_DEPENDENCIES = auto()
    SINGLE_API_VERSION = auto()
    LIST_AUTHORIZATION = auto()
    TOKEN_CACHE = auto()
    INLINE_SQLITE_READS = auto()
    EAGER_EXECUTION_API = auto()
    NO_EXIT_WAIT = auto()
    NO_FIRST_HEARTBEAT = auto()
    PRELOAD = auto()
    ELASTIC_EXECUTOR = auto()
    SCHEDULER_BACKOFF = auto()
    SKIP_SCHEDULER_QUERIES = auto()
    SKIP_PROCESSOR_QUERIES = auto()
    LAZY_TRIGGERER = auto()

    @property
    def is_enabled(self) -> bool:
        """Whether the environment variables enable this optimization."""
        return self in get_enabled_optimizations()


def get_enabled_optimizations() -> set[Optimization]:
    """Return the optimizations that os.environ enables. Raise DaglabError for an invalid value."""
    enabled_flag = os.environ.get(OPTIMIZATIONS_ENV_VAR) or "1"
    if enabled_flag not in ("0", "1"):
        raise DaglabError(f"{OPTIMIZATIONS_ENV_VAR} is {enabled_flag!r}. Set it to 0 or 1.")
    disabled_names = os.environ.get(DISABLED_OPTIMIZATIONS_ENV_VAR, "").replace(",", " ").split()
    for name in disabled_names:
        if name not in Optimization:
            raise DaglabError(
                f"{DISABLED_OPTIMIZATIONS_ENV_VAR} contains the unknown name {name!r}. "
                f"The valid names are: {', '.join(Optimization)}."
            )
    return {
        optimization
        for optimization in Optimization
        if enabled_flag == "1" and optimization not in disabled_names
    }
