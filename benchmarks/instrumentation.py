"""Measures the overhead of instrumentation: edit to result on stacks with and without it."""

import os
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

from benchmarks import chain
from benchmarks.measurement import (
    capture_displays,
    format_median,
    print_table,
)
from daglab.stack.temporary_stack import run_temporary_stack
from support import COURSE

EDIT_COUNT = 12


def measure_round(record_values: list[str]) -> dict[str, list[float]]:
    """Start a stack for each DAGLAB_RECORD value in `record_values`; return its edit seconds."""
    with ExitStack() as exit_stack, capture_displays():
        workspaces = []
        for record_value in record_values:
            with patch.dict(os.environ, DAGLAB_RECORD=record_value, DAGLAB_SCRATCH=""):
                workspaces.append(exit_stack.enter_context(run_temporary_stack(COURSE)))
        return dict(
            zip(record_values, chain.measure_interleaved_edits(workspaces, EDIT_COUNT), strict=True)
        )


def main() -> None:
    """Measure both start orders; print the median edit duration with and without recording."""
    first_round, second_round = measure_round(["1", "0"]), measure_round(["0", "1"])
    disabled_seconds = first_round["0"] + second_round["0"]
    enabled_seconds = first_round["1"] + second_round["1"]
    overhead = median(enabled_seconds) / median(disabled_seconds) - 1
    row = [
        "Edit to result, s",
        format_median(disabled_seconds),
        format_median(enabled_seconds),
        f"{overhead:.1%}",
    ]
    print_table(["Measure", "Without", "With", "Overhead"], [row])


if __name__ == "__main__":
    main()
