"""Compares the check that produced a stored result with the current check."""

from daglab.grading.assignment import Assignment
from daglab.grading.results.schema import ResultsIndex, StoredResult
from daglab.grading.runner.check_fingerprint import compute_check_fingerprint


class CheckVersions:
    """The current check fingerprints of an assignment."""

    def __init__(self, assignment: Assignment, index: ResultsIndex) -> None:
        """Compute `fingerprints`, by exercise id, for the exercises of `assignment`."""
        self.fingerprints = {
            exercise.id: compute_check_fingerprint(exercise, assignment.course)
            for exercise in assignment.exercises
        }
        self._index = index

    def record_legacy_fingerprints(self) -> None:
        """Assume that results without a fingerprint came from the current custom checks.

        The first recorded value stays, so that a later edit to a custom check regrades.
        """
        for exercise_id, fingerprint in self.fingerprints.items():
            self._index.legacy_fingerprints.setdefault(exercise_id, fingerprint.custom)

    def has_custom_change(self, stored_result: StoredResult) -> bool:
        """Return whether the instructor has edited the check since `stored_result` was produced."""
        current_digest = self.fingerprints[stored_result.exercise_id].custom
        if stored_result.fingerprint:
            return stored_result.fingerprint.custom != current_digest
        legacy_digest = self._index.legacy_fingerprints.get(
            stored_result.exercise_id, current_digest
        )
        return legacy_digest != current_digest

    def has_shipped_change(self, stored_result: StoredResult) -> bool:
        """Return whether `stored_result` came from another version of the shipped check."""
        current_digest = self.fingerprints[stored_result.exercise_id].shipped
        return (
            stored_result.fingerprint is not None
            and stored_result.fingerprint.shipped != current_digest
        )
