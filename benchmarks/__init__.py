"""Run a benchmark from the repository root, as in `.venv/bin/python -m benchmarks.speed`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # makes `support` importable
