"""Explains the result of a save or a DAG run from the parsed DAG and the recorded task activity.

A rule with a fix reports a mistake. A rule without one states a fact that may be intended.
"""

from daglab.diagnostics.engine import diagnose_runs, diagnose_save, rank_diagnostics
from daglab.diagnostics.models import Diagnostic

__all__ = ["Diagnostic", "diagnose_runs", "diagnose_save", "rank_diagnostics"]
