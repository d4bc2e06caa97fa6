"""Writes a note when a student's answers match the solution or another student's answers.

A note never changes a score. docs/grading-marking.md describes the rules.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

from daglab.course.models import Exercise, WrittenQuestion
from daglab.grading.assignment import Assignment, GradedItem
from daglab.grading.results.answer_equivalence import normalize_answer
from daglab.grading.results.ngrams import (
    NGrams,
    extract_answer_ngrams,
    extract_lesson_ngrams,
    extract_solution_ngrams,
)
from daglab.grading.submissions.answers import Answer
from daglab.grading.submissions.student_resolver import Student

MIN_JACCARD_SIMILARITY = 0.85  # of the n-gram sets of two answers that match
BASELINE_NGRAM_COUNT = 20  # shared n-grams per answer that do not count as evidence
WRITTEN_ANSWER_WEIGHT = 10  # independent prose varies much more than independent code
# The evidence that a note requires: this fraction of the evidence that a copy of the lesson's
# solution gives, limited to the range from MIN_THRESHOLD to MAX_THRESHOLD.
THRESHOLD_FRACTION = 0.75
MIN_THRESHOLD = 40
MAX_THRESHOLD = 100
MAX_NAMES_PER_NOTE = 5

AnswersByStudent = Mapping[Student, Mapping[str, Answer]]  # the inner key is the exercise id
_StudentPair = tuple[Student, Student]


@dataclass(frozen=True)
class _Match:
    """A match between the answers of `student` and `other` in one lesson."""

    student: Student
    other: Student | None  # None for the solution
    exercise_ids: tuple[str, ...]
    is_identical: bool = False


def build_similarity_notes(
    answers: AnswersByStudent, assignment: Assignment
) -> dict[Student, list[str]]:
    """Compare the latest `answers` of all students, and return the notes by student."""
    matches: list[_Match] = []
    for lesson in assignment.lessons:
        matches += _find_lesson_matches(answers, assignment, lesson)

    # Matches with the same student, `is_identical` and `exercise_ids` share one note.
    names_by_note: dict[tuple[Student, bool, tuple[str, ...]], list[str]] = defaultdict(list)
    for match in matches:
        name = str(match.other) if match.other else "the solution"
        names_by_note[match.student, match.is_identical, match.exercise_ids].append(name)
    notes: dict[Student, list[str]] = defaultdict(list)
    for (student, is_identical, exercise_ids), names in names_by_note.items():
        notes[student].append(_format_note(names, exercise_ids, is_identical))
    return dict(notes)


def _format_note(names: Sequence[str], exercise_ids: Sequence[str], is_identical: bool) -> str:
    listed_names = "; ".join(names[:MAX_NAMES_PER_NOTE])
    if len(names) > MAX_NAMES_PER_NOTE:
        listed_names += f" and {len(names) - MAX_NAMES_PER_NOTE} more"
    exactness_suffix = " exactly" if is_identical else ""
    return f"Matches {listed_names}{exactness_suffix} in {', '.join(exercise_ids)}."


def _find_lesson_matches(
    answers: AnswersByStudent, assignment: Assignment, lesson: int
) -> Iterator[_Match]:
    items = assignment.get_lesson_items(lesson)
    identical_matches = {
        (match.student, match.other): match for match in _find_identical_submissions(answers, items)
    }
    lesson_ngrams = extract_lesson_ngrams(assignment.course, lesson)
    for match in _find_similar_submissions(answers, items, lesson_ngrams):
        if (match.student, match.other) not in identical_matches:
            yield match
    yield from identical_matches.values()


def _is_joint_submission(first_student: Student, second_student: Student) -> bool:
    """Return whether the students are in one group, or share an upload."""
    if first_student.person.group and first_student.person.group == second_student.person.group:
        return True
    return not set(first_student.uploads).isdisjoint(second_student.uploads)


def _find_identical_submissions(
    answers: AnswersByStudent, items: Sequence[GradedItem]
) -> Iterator[_Match]:
    """Match students whose answers to `items` are all equal, ignoring whitespace and comments."""
    students_by_content: dict[tuple[tuple[str, ...], Hashable], list[Student]] = defaultdict(list)
    for student, student_answers in answers.items():
        attempted_ids = tuple(
            item.id for item in items if student_answers.get(item.id, Answer()).is_attempt
        )
        if attempted_ids:
            content = tuple(normalize_answer(student_answers[item_id]) for item_id in attempted_ids)
            students_by_content[attempted_ids, content].append(student)
    for (attempted_ids, _), students in students_by_content.items():
        for student, other_student in permutations(students, 2):
            if not _is_joint_submission(student, other_student):
                yield _Match(student, other_student, attempted_ids, is_identical=True)


def _find_similar_submissions(
    answers: AnswersByStudent, items: Sequence[GradedItem], lesson_ngrams: NGrams
) -> Iterator[_Match]:
    """Match students whose evidence over `items` reaches the threshold.

    `lesson_ngrams` are the n-grams that the lessons show to everyone, which are ignored.
    """
    solution_evidence: dict[Student, dict[str, int]] = defaultdict(dict)  # by exercise id
    pair_evidence: dict[_StudentPair, dict[str, int]] = defaultdict(dict)
    full_copy_evidence = 0
    for item in items:
        solution_ngrams = extract_solution_ngrams(item) - lesson_ngrams
        if isinstance(item, Exercise):
            full_copy_evidence += _compute_evidence(item, solution_ngrams)
        non_solution_ngrams: dict[Student, NGrams] = {}
        for student, student_answers in answers.items():
            ngrams = extract_answer_ngrams(student_answers.get(item.id, Answer())) - lesson_ngrams
            if _is_similar(ngrams, solution_ngrams):
                evidence = _compute_evidence(item, ngrams & solution_ngrams)
                solution_evidence[student][item.id] = evidence
            else:
                non_solution_ngrams[student] = ngrams
        for pair, shared_ngrams in _find_similar_pairs(non_solution_ngrams):
            pair_evidence[pair][item.id] = _compute_evidence(item, shared_ngrams)

    threshold = min(MAX_THRESHOLD, max(MIN_THRESHOLD, THRESHOLD_FRACTION * full_copy_evidence))
    for student, evidence_by_id in solution_evidence.items():
        if sum(evidence_by_id.values()) >= threshold:
            yield _Match(student, None, tuple(evidence_by_id))
    for (first_student, second_student), evidence_by_id in pair_evidence.items():
        # An exercise in which both students match the solution is also evidence for the pair.
        for exercise_id in (
            solution_evidence[first_student].keys() & solution_evidence[second_student].keys()
        ):
            evidence_by_id[exercise_id] = min(
                solution_evidence[first_student][exercise_id],
                solution_evidence[second_student][exercise_id],
            )
        if sum(evidence_by_id.values()) >= threshold:
            exercise_ids = tuple(item.id for item in items if item.id in evidence_by_id)
            yield _Match(first_student, second_student, exercise_ids)
            yield _Match(second_student, first_student, exercise_ids)


def _find_similar_pairs(
    ngrams_by_student: Mapping[Student, NGrams],
) -> Iterator[tuple[_StudentPair, NGrams]]:
    """Yield each pair of students with similar answers, and the n-grams that they share."""
    for first_student, second_student in combinations(ngrams_by_student, 2):
        first_ngrams = ngrams_by_student[first_student]
        second_ngrams = ngrams_by_student[second_student]
        is_similar = _is_similar(first_ngrams, second_ngrams)
        if is_similar and not _is_joint_submission(first_student, second_student):
            yield (first_student, second_student), first_ngrams & second_ngrams


def _is_similar(first_ngrams: NGrams, second_ngrams: NGrams) -> bool:
    """Return whether both sets exceed the baseline size and reach MIN_JACCARD_SIMILARITY."""
    smaller_size, larger_size = sorted((len(first_ngrams), len(second_ngrams)))
    if smaller_size <= BASELINE_NGRAM_COUNT:
        return False
    if smaller_size < MIN_JACCARD_SIMILARITY * larger_size:  # avoids computing the intersection
        return False
    intersection_size = len(first_ngrams & second_ngrams)
    union_size = smaller_size + larger_size - intersection_size
    return intersection_size >= MIN_JACCARD_SIMILARITY * union_size


def _compute_evidence(item: GradedItem, shared_ngrams: NGrams) -> int:
    """Return the weighted number of `shared_ngrams` above the baseline."""
    weight = WRITTEN_ANSWER_WEIGHT if isinstance(item, WrittenQuestion) else 1
    return weight * max(0, len(shared_ngrams) - BASELINE_NGRAM_COUNT)
