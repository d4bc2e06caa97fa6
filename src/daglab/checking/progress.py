"""The learner's progress, stored in work/.daglab/progress.json."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from daglab.checking.outcome import Outcome
from daglab.file_io import read_versioned_json, write_atomic
from daglab.workspace import Workspace

FORMAT_VERSION = 1


class Progress:
    """Reads and updates the progress file of `workspace`."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.progress_directory / "progress.json"

    def read(self) -> dict[str, dict[str, Any]]:
        """Return entries by id: `outcome` and `hints` for exercises, `choice` for questions."""
        remedy = "Rename or delete the file to start again with no recorded progress."
        entries = read_versioned_json(
            self._path, FORMAT_VERSION, lambda document: dict(document["items"]), remedy
        )
        return entries or {}

    @contextmanager
    def _edit_entry(self, entry_id: str) -> Iterator[dict[str, Any]]:
        """Yield one entry and then save it, under a lock that excludes other notebooks."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            entries = self.read()
            yield entries.setdefault(entry_id, {})
            document = {"format": FORMAT_VERSION, "items": entries}
            write_atomic(self._path, json.dumps(document, indent=1))

    def record_outcome(self, exercise_id: str, outcome: Outcome) -> None:
        """Store "passed" or "not yet". A pass is permanent, so the learner can experiment."""
        if outcome in (Outcome.PASSED, Outcome.NOT_YET):
            with self._edit_entry(exercise_id) as entry:
                if entry.get("outcome") != Outcome.PASSED:
                    entry["outcome"] = outcome

    def reveal_next_hint(self, exercise_id: str, hint_count: int) -> int:
        """Reveal one more of the `hint_count` hints, and return how many are now revealed."""
        with self._edit_entry(exercise_id) as entry:
            entry["hints"] = min(hint_count, entry.get("hints", 0) + 1)
            return entry["hints"]

    def record_choice(self, question_id: str, choice: str) -> None:
        """Store the letter that the learner chose for a prediction question."""
        with self._edit_entry(question_id) as entry:
            entry["choice"] = choice
