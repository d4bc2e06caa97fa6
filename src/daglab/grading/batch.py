"""`daglab grade`: import a download, check the answers without a result, and write the outputs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from daglab.course import Course
from daglab.errors import DaglabError
from daglab.file_io import move_to_backup, write_atomic
from daglab.formatting import format_count
from daglab.grading.assignment import Assignment, load_available_lessons
from daglab.grading.results.class_grades import ClassGrades
from daglab.grading.results.course_identity import build_course_record, verify_course
from daglab.grading.results.grades import Grade
from daglab.grading.results.import_summary import format_import_summary
from daglab.grading.results.job_planner import PendingJob, RunSettings, plan_jobs
from daglab.grading.results.lesson_selection import infer_lessons, record_starters, set_lessons
from daglab.grading.results.outputs import print_lines, print_report, write_outputs
from daglab.grading.results.rubric import Rubric, format_points, render_rubric_template
from daglab.grading.results.schema import ResultsIndex, StoredGradebook
from daglab.grading.results.store import (
    INDEX_FILE_NAME,
    IndexChangedError,
    Store,
    lock_directory,
)
from daglab.grading.results.upgrade_notices import build_upgrade_notices
from daglab.grading.runner import sandbox_selection
from daglab.grading.runner.check_fingerprint import is_private_course
from daglab.grading.runner.jobs import JobResult
from daglab.grading.runner.limits import Limits
from daglab.grading.runner.workers import run_jobs
from daglab.grading.submissions.download import Download, read_download
from daglab.grading.submissions.gradebook import parse_gradebook
from daglab.grading.submissions.name_matching import replace_unprintable
from daglab.grading.submissions.person import merge_rosters
from daglab.grading.submissions.roster import parse_roster
from daglab.grading.submissions.screening import screen_download


@dataclass
class GradingOptions:
    """The options of `daglab grade`; see docs/grading-reference.md."""

    lessons: str | None = None
    gradebook: Path | None = None
    column: str | None = None
    class_list: Path | None = None
    student: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    seed: int | None = None
    regrade: bool = False
    sandbox: bool = True
    allow_network: bool = False  # accept a container that has a network
    limits: Limits = field(default_factory=Limits)
    # Called with each student's grade before the first check, and after each exercise.
    on_progress: Callable[[Grade], None] | None = None


@dataclass
class _Batch:
    """A saved import, with the jobs that it needs."""

    download: Download
    class_grades: ClassGrades
    rubric: Rubric
    pending_jobs: list[PendingJob]


def grade_class(
    course: Course, source: Path | None, output_directory: Path, options: GradingOptions
) -> bool:
    """Grade the download at `source` into `output_directory`; return whether all grades are final.

    With no `source`, only the stored uploads are graded. Invalid input raises DaglabError before
    anything is stored.
    """
    if not source and not (output_directory / INDEX_FILE_NAME).exists():
        raise DaglabError(
            f"{output_directory} contains no grades yet. Pass the notebook, directory or zip file "
            "to grade."
        )
    whole_course, load_errors = load_available_lessons(course)
    download = Download()
    if source:
        download = read_download(
            source, whole_course, options.student, excluded_directory=output_directory
        )
    with _lock_against_second_run(output_directory):
        batch = None
        while batch is None:
            with suppress(IndexChangedError):  # import again, on top of the other process's index
                store = Store(output_directory)
                verify_course(course, store)
                screened_download = _import_download(store, download, options)
                _select_lessons(store, whole_course, load_errors, options)
                batch = _prepare_batch(course, store, source, screened_download, options)
        _print_plan(batch)
        try:
            _run_batch(batch, options)
        finally:
            report = write_outputs(batch.class_grades)
            print_report(report)
        print_lines(build_upgrade_notices(report.class_grades))
    return report.is_complete and not batch.download.unattributed


@contextmanager
def _lock_against_second_run(output_directory: Path) -> Iterator[None]:
    """Create `output_directory`, and refuse a concurrent `daglab grade` where `flock` works.

    The lock only avoids duplicate work. The store stays consistent without this lock.
    """
    output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(output_directory / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise DaglabError(
            f"Another `daglab grade` command is using {output_directory}. Wait until that command "
            "finishes, or stop that command."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _import_download(store: Store, download: Download, options: GradingOptions) -> Download:
    """Add the rosters and the attributable uploads to `store`, and return the screened download."""
    index = store.index
    _import_rosters(index, options)
    roster = merge_rosters(index.gradebook_people, index.class_list)
    download = screen_download(download, stored_uploads=index.uploads, roster=roster)
    store.add_download(download)
    return download


def _import_rosters(index: ResultsIndex, options: GradingOptions) -> None:
    """Store the files of `--gradebook` and `--class-list` in `index`."""
    if options.column and not options.gradebook:
        raise DaglabError("--column names a column of the gradebook. Pass --gradebook FILE too.")
    if options.gradebook:
        content = options.gradebook.read_bytes()
        with _prefix_errors(options.gradebook):
            sheet = parse_gradebook(content, options.column)
        index.gradebook = StoredGradebook(content=content, column=options.column)
        people = [*index.gradebook_people, *(row.person for row in sheet.rows)]
        index.gradebook_people = list({person.key: person for person in people}.values())
    if options.class_list:
        with _prefix_errors(options.class_list):
            index.class_list = parse_roster(options.class_list.read_bytes())


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    """Add `path` to the message of a DaglabError from parsing that file."""
    try:
        yield
    except DaglabError as error:
        raise DaglabError(replace_unprintable(f"{path}: {error}.")) from None


def _select_lessons(
    store: Store,
    whole_course: Assignment,
    load_errors: Mapping[int, DaglabError],
    options: GradingOptions,
) -> None:
    """Set the lessons of the index from `--lessons`, or infer them if they are not fixed yet."""
    if options.lessons is not None:
        set_lessons(store, whole_course.course.parse_lesson_numbers(options.lessons))
    elif not store.index.has_fixed_lessons:
        store.index.lessons = infer_lessons(store, whole_course, load_errors)
        print_lines(
            f"Lesson {lesson} cannot be loaded, and is not graded: {error}"
            for lesson, error in load_errors.items()
        )


def _prepare_batch(
    course: Course, store: Store, source: Path | None, download: Download, options: GradingOptions
) -> _Batch:
    """Plan the jobs, verify that they can run, and then save the index and marking.toml."""
    index = store.index
    if options.regrade:
        index.legacy_uploads = []
        record_starters(index, Assignment(course, index.lessons))
    class_grades = ClassGrades(course, store)
    rubric = class_grades.load_rubric()
    settings = RunSettings(options.limits, options.sandbox, options.seed, options.regrade)
    pending_jobs = plan_jobs(class_grades, settings)
    if pending_jobs and options.sandbox and not options.scheduler:
        private_paths = [store.output_directory, *(root / "course" for root in course.roots)]
        if source:
            private_paths.insert(0, source)
        sandbox_selection.verify_sandbox(private_paths, options.allow_network)
        if warning := sandbox_selection.get_isolation_warning():
            print_lines([warning])

    record_starters(index, class_grades.assignment)
    # Migrated results without a course record can belong to a private course. Recording the
    # shipped course for them would make `verify_course` reject that private course.
    is_migrated = bool(index.legacy_scores or index.legacy_grades)
    if index.course or not is_migrated or pending_jobs or is_private_course(course):
        index.course = build_course_record(class_grades.assignment)
        if is_migrated:
            class_grades.checks.record_legacy_fingerprints()
    store.save_index()
    with lock_directory(store.output_directory):
        if not class_grades.rubric_path.exists():
            write_atomic(class_grades.rubric_path, render_rubric_template(class_grades.assignment))
    return _Batch(download, class_grades, rubric, pending_jobs)


def _print_plan(batch: _Batch) -> None:
    """Print the students in the download, the assignment and the number of students to grade."""
    submissions = batch.class_grades.submissions
    assignment = batch.class_grades.assignment
    print_lines(format_import_summary(batch.download, submissions, assignment))
    lesson_label = "Lessons" if len(assignment.lessons) > 1 else "Lesson"
    pending_count = len({pending_job.submissions for pending_job in batch.pending_jobs})
    summary = (
        f"{lesson_label} {assignment}, {format_count(batch.rubric.max_score, 'point')}. "
        f"Students: {len(submissions)}, of whom {pending_count} to grade."
    )
    print_lines([summary])


def _run_batch(batch: _Batch, options: GradingOptions) -> None:
    """Run the pending jobs, and store each result as soon as it arrives."""
    class_grades = batch.class_grades

    def handle_result(job_index: int, job_result: JobResult) -> None:
        pending_job = batch.pending_jobs[job_index]
        pending_job.store_results(job_result, class_grades)
        if job_result.notebook:
            notebook_path = (
                class_grades.store.output_directory / "notebooks" / pending_job.notebook_name
            )
            with suppress(FileNotFoundError):
                if notebook_path.exists():
                    move_to_backup(notebook_path)
            write_atomic(notebook_path, job_result.notebook)
        grade = class_grades.compute_grade(pending_job.submissions, batch.rubric)
        if options.on_progress:
            options.on_progress(grade)
        if job_result.will_retry:
            print_lines([f"{grade.student}: will be retried after the other students"])
        elif not job_result.is_partial:
            print_lines([f"{grade.student}: {format_points(grade.score) or 'no score yet'}"])

    if options.on_progress:
        for grade in class_grades.compute_grades(batch.rubric):
            options.on_progress(grade)
    if batch.pending_jobs:
        run_jobs(
            [pending_job.job for pending_job in batch.pending_jobs],
            options.jobs,
            options.scheduler,
            handle_result,
            report_each_exercise=options.on_progress is not None,
        )
