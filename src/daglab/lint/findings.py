"""The findings that lint rules report."""

from dataclasses import dataclass
from enum import StrEnum

from daglab.trace_models import SourceLocation


class Severity(StrEnum):
    """The severity of a finding. The values are printed in reports."""

    ERROR = "fault"  # the code fails, or cannot do what it says
    WARNING = "warning"  # the statement is true, but the behavior may be intended
    NOT_EXAMINED = "not examined"  # the temporary Airflow lacks something that the file needs


@dataclass(frozen=True, order=True)
class Finding:
    """One problem at one line. Findings sort by file and line."""

    location: SourceLocation
    severity: Severity
    rule_id: str
    cause: str
    fix: str


def get_severity(is_certain: bool) -> Severity:
    """Return ERROR for a problem that is certain to occur, and WARNING otherwise."""
    return Severity.ERROR if is_certain else Severity.WARNING
