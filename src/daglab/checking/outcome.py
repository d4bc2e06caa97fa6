"""The four result labels that `daglab.check` shows. Progress files store their values."""

from enum import StrEnum

# Labels of `CheckResult.facts` that hold sentences. The other facts are values, shown as code.
PROSE_FACTS = ("asked", "cause")


class Outcome(StrEnum):
    """The result of a check, as the learner sees it."""

    NOT_ATTEMPTED = "not attempted"
    NOT_YET = "not yet"
    PASSED = "passed"
    COULD_NOT_CHECK = "could not check"
