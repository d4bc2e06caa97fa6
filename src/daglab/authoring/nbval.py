"""Runs nbval on solutions: `python -m daglab.authoring.nbval [--results-only] NOTEBOOK...`

Each cell's plain-text output must match, apart from the timestamps and ids in sanitize.cfg. HTML
outputs are not compared, because their links contain ports and run ids. With --results-only, only
the result label of each check is compared, and no cell may raise.
"""

import os
import sys
from pathlib import Path
from typing import Any

import pytest

import daglab.import_blocklist  # noqa: F401

RESULTS_ONLY_OPTION = "--results-only"


class _SkipHtmlPlugin:
    def pytest_collectstart(self, collector: Any) -> None:
        if hasattr(collector, "skip_compare"):
            collector.skip_compare += ("text/html",)


def run_nbval(arguments: list[str]) -> int:
    """Run pytest with nbval and the command-line `arguments`, and return its exit code."""
    os.environ["DAGLAB_LIVE"] = "0"
    config_name = "results_only.cfg" if RESULTS_ONLY_OPTION in arguments else "sanitize.cfg"
    options = [
        *("--nbval", "--nbval-current-env", "-q", "-p", "no:cacheprovider"),
        *("-o", "truncation_limit_lines=0", "-o", "truncation_limit_chars=0"),  # complete diffs
        f"--nbval-sanitize-with={Path(__file__).with_name(config_name)}",
        *(argument for argument in arguments if argument != RESULTS_ONLY_OPTION),
    ]
    return pytest.main(options, plugins=[_SkipHtmlPlugin()])


if __name__ == "__main__":
    sys.exit(run_nbval(sys.argv[1:]))
