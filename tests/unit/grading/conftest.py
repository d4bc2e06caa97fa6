"""Fixtures that run `grade_class` with a stub runner. tests/live uses the real runner."""

from dataclasses import replace
from itertools import count

import pytest

from daglab.authoring.scaffold import create_course
from daglab.checking.check_result import CheckResult, Status
from daglab.course import Course
from daglab.grading.batch import GradingOptions, grade_class
from daglab.grading.runner import jobs
from daglab.stack import binary_cache
from support import COURSE
from support.classroom import HTML_INJECTION, make_zip, read_grades, write_files


def make_stub_result(files):
    """Return a result with the status quoted in the answer's `files`, or PASSED if none is."""
    status = next((status for status in Status if f"'{status}'" in str(files)), Status.PASSED)
    facts = {"seen": HTML_INJECTION, "cause": HTML_INJECTION}
    result = CheckResult(status, f"`{HTML_INJECTION}`", facts)
    if status is Status.PARTLY_PASSED:
        result.passed_parts = ["a usual day"]
        result.failed_parts = {"an empty day": HTML_INJECTION}
    return result


class GradingHarness:
    """Runs `grade_class` in a temporary directory, and records the jobs and the output."""

    def __init__(self, root, capsys):
        self.root = root
        self.output_directory = root / "out"
        self.course = COURSE
        self.should_interrupt = False
        self.jobs = []
        self._capsys = capsys
        self._download_numbers = count()

    def run_job(self, job, on_exercise_result=None):
        """Replace `jobs.run_job`: record `job`, and return a stub result for each answer."""
        if self.should_interrupt:
            raise KeyboardInterrupt
        self.jobs.append(job)
        return jobs.JobResult(
            {exercise_id: make_stub_result(files) for exercise_id, files in job.answers.items()}
        )

    def write_file(self, name, content, day=None):
        """Write `content` to `name` under `root`, and return the path."""
        content = content.encode() if isinstance(content, str) else content
        return write_files(self.root, {name: content}, day) / name

    def read_output(self, name):
        """Return the text of the file `name` in the results directory."""
        return (self.output_directory / name).read_text(encoding="utf-8")

    def grade(self, source=None, day=1, **options):
        """Grade `source`, a path or the members of a zip, and return the scores by student."""
        if isinstance(source, dict):
            zip_name = f"download{next(self._download_numbers)}.zip"
            source = self.write_file(zip_name, make_zip(source, day))
        for option in {"gradebook", "class_list"} & options.keys():
            options[option] = self.write_file(f"{option}.csv", options[option])
        self.jobs = []
        grading_options = replace(GradingOptions(jobs=1, sandbox=False), **options)
        try:
            self.is_complete = grade_class(
                self.course, source, self.output_directory, grading_options
            )
        finally:
            self.stdout = self._capsys.readouterr().out
        return self.scores

    @property
    def scores(self):
        """The `score` column of grades.csv, by student name."""
        return {name: row["score"] for name, row in read_grades(self.output_directory).items()}

    @property
    def checked_exercise_ids(self):
        """The exercise id of each answer that the last `grade` call checked, sorted."""
        return sorted(exercise_id for job in self.jobs for exercise_id in job.answers)


@pytest.fixture
def harness(tmp_path, monkeypatch, capsys):
    """A harness for the shipped course."""
    grading_harness = GradingHarness(tmp_path, capsys)
    monkeypatch.setattr(jobs, "run_job", grading_harness.run_job)
    for function_name in ("ensure_minio", "ensure_database_template"):
        monkeypatch.setattr(binary_cache, function_name, lambda: None)
    return grading_harness


@pytest.fixture(scope="session")
def sample_course(tmp_path_factory):
    """The course of `daglab new`: 90.1 has parts of 2 and 1 points; 90.2 is written, 2 points."""
    course_directory = tmp_path_factory.mktemp("private")
    create_course(course_directory)
    return Course(course_directory)


@pytest.fixture
def private_harness(harness, sample_course):
    """A harness for `sample_course`."""
    harness.course = sample_course
    return harness
