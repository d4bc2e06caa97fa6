"""Times `daglab.check` on every solution. Prints a Markdown table."""

import os
import statistics
from functools import partial

import daglab
from benchmarks.measurement import (
    capture_displays,
    measure_seconds,
    print_table,
)
from daglab.notebook.commands.magic import save_dag_cell
from daglab.stack.temporary_stack import run_temporary_stack
from support import COURSE

SLOW_CHECK_SECONDS = 3


def main() -> None:
    """Check each solution once; print the median duration and the slow checks."""
    exercises = [
        exercise for lesson in COURSE.list_lessons() for exercise in lesson.exercises.values()
    ]
    seconds_by_exercise = {}
    with run_temporary_stack(COURSE) as workspace:
        os.environ["DAGLAB_WORKSPACE"] = str(workspace.root)
        for exercise in exercises:
            with capture_displays() as output:
                for filename, source in exercise.solution.items():
                    save_dag_cell(filename, source)
                seconds_by_exercise[exercise.id] = measure_seconds(
                    partial(daglab.check, exercise.id)
                )
            assert f"Exercise {exercise.id}: passed" in output.getvalue(), output.getvalue()
    slow_checks = ", ".join(
        f"{exercise_id} ({duration:.1f})"
        for exercise_id, duration in seconds_by_exercise.items()
        if duration > SLOW_CHECK_SECONDS
    )
    median_text = f"{statistics.median(seconds_by_exercise.values()):.2f}"
    print_table(
        ["Checks", "Median, s", f"Over {SLOW_CHECK_SECONDS} s"],
        [[len(seconds_by_exercise), median_text, slow_checks]],
    )


if __name__ == "__main__":
    main()
