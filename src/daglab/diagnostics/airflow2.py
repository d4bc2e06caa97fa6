"""Airflow 2 names and their Airflow 3 replacements, shared by the diagnostics and the linter."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ruff import find_ruff_bin

MAX_REPORTED_NAMES = 6
RUFF_TIMEOUT_SECONDS = 20
_RUFF_ARGUMENTS = "check --isolated --no-cache --ignore-noqa --select AIR3 --output-format json -"
_FIRST_DEPRECATION_CODE = "AIR310"  # lower codes report names that Airflow 3.0 removed or moved
_RUFF_BOILERPLATE_PATTERN = re.compile(r"Install `[^`]*` and | since Airflow.*| instead|\.$")

# Matches the source of a file that may have an Airflow 2 import. Running ruff is much slower.
AIRFLOW2_IMPORT_PATTERN = re.compile(
    r"\bairflow( import (?!sdk\b)|\.(DAG|decorators|hooks|models|operators|sensors|utils)\b)"
)

_NEXT_DATE_FIX = "Use `data_interval_end`, and schedule the DAG with `CronDataIntervalTimetable`."
_PREVIOUS_DATE_FIX = (
    "Calculate the date from `logical_date`, or use `prev_data_interval_start_success`."
)
# The fix for each date that the task context had in Airflow 2, by context key.
REMOVED_DATE_KEYS = {
    "execution_date": "Use `logical_date`.",
    "next_execution_date": _NEXT_DATE_FIX,
    "next_ds": _NEXT_DATE_FIX,
    "next_ds_nodash": _NEXT_DATE_FIX,
    "prev_execution_date": _PREVIOUS_DATE_FIX,
    "prev_ds": _PREVIOUS_DATE_FIX,
    "prev_ds_nodash": _PREVIOUS_DATE_FIX,
    "prev_execution_date_success": "Use `prev_data_interval_start_success`.",
    "yesterday_ds": "Use `macros.ds_add(ds, -1)`.",
    "yesterday_ds_nodash": 'Use `macros.ds_add(ds, -1).replace("-", "")`.',
    "tomorrow_ds": "Use `macros.ds_add(ds, 1)`.",
    "tomorrow_ds_nodash": 'Use `macros.ds_add(ds, 1).replace("-", "")`.',
}
REMOVED_CONTEXT_KEYS = REMOVED_DATE_KEYS | {
    "triggering_dataset_events": "Use `triggering_asset_events`.",
    "conf": "For Airflow's configuration, import `conf` from `airflow.sdk`. For the configuration "
    "of the DAG run, use `dag_run.conf`.",
}

# By unqualified name, where ruff gives no advice or incomplete advice.
_ADVICE_OVERRIDES = {
    "days_ago": "use a fixed date, such as `datetime(2025, 1, 1)`",
    "provide_context": "delete the argument, because a task always receives the context",
    "sla": "use a deadline alert, because the argument has no effect",
    "sla_miss_callback": "use a deadline alert, because the argument has no effect",
    "SubDagOperator": "use a task group",
    "apply_defaults": "delete the decorator",
    "Connection": "use `Connection` from `airflow.sdk`, and replace any call of "
    "`get_connection_from_secrets` with `Connection.get`",
}
_DEFAULT_ADVICE = "find the replacement for this name in the release notes of Airflow 3.0"


@dataclass(frozen=True)
class Airflow2Name:
    """A name that ruff's AIR3 rules report, at its first use."""

    line: int
    name: str  # such as "airflow.datasets.Dataset" or "schedule_interval"
    advice: str  # an imperative clause in lower case, with no final period
    is_removed: bool  # False if ruff reports the name as only deprecated


def format_airflow2_names(names: Sequence[Airflow2Name]) -> str:
    """Return the first `MAX_REPORTED_NAMES` of `names`, each with its advice in parentheses."""
    return ", ".join(f"`{name.name}` ({name.advice})" for name in names[:MAX_REPORTED_NAMES])


@lru_cache(maxsize=32)
def find_airflow2_names(source: str) -> tuple[Airflow2Name, ...]:
    """Run ruff on `source`, and return each Airflow 2 name once, in line order."""
    process = subprocess.run(
        [find_ruff_bin(), *_RUFF_ARGUMENTS.split()],
        input=source.encode(),
        capture_output=True,
        timeout=RUFF_TIMEOUT_SECONDS,
    )
    first_uses: dict[str, Airflow2Name] = {}
    for violation in json.loads(process.stdout):
        name_match = re.match(r"`([^`]+)`", violation["message"])
        if not violation["code"].startswith("AIR") or not name_match or name_match[1] in first_uses:
            continue
        name = name_match[1]
        first_uses[name] = Airflow2Name(
            line=violation["location"]["row"],
            name=name,
            advice=_format_advice(name, (violation["fix"] or {}).get("message")),
            is_removed=violation["code"] < _FIRST_DEPRECATION_CODE,
        )
    return tuple(first_uses.values())


def _format_advice(name: str, ruff_fix: str | None) -> str:
    """Return the advice for `name`, based on the message `ruff_fix` of ruff's suggested fix."""
    if override := _ADVICE_OVERRIDES.get(name.rpartition(".")[2]):
        return override
    if not ruff_fix:
        return _DEFAULT_ADVICE
    advice = _RUFF_BOILERPLATE_PATTERN.sub("", ruff_fix)
    advice = re.sub(r"(`\w+`) has been moved to", r"use \1 from", advice)
    return advice[0].lower() + advice[1:]
