"""Finds the cases in which paths alone can merge two students or split one student.

The rules apply to students who are in no gradebook or class list. They use only the structure of
the paths, never the meaning of a word.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations, product

from daglab.grading.submissions.models import Lms, Upload
from daglab.grading.submissions.name_matching import (
    is_index_label,
    is_same_name,
    is_word_subset,
    join_words,
    normalize_text,
    split_words,
)
from daglab.grading.submissions.student_resolver import Conflict, Student

_SHORT_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,2}(?![0-9])")


def find_ambiguities(
    students: Sequence[Student], new_uploads: Collection[Upload]
) -> list[Conflict]:
    """Return the ambiguities among the unlisted `students` that involve one of `new_uploads`.

    An upload that is stored already has been accepted, and is not validated again.
    """
    unlisted_students = [student for student in students if not student.is_listed]
    non_lms_students = [
        student for student in unlisted_students if student.person.system is Lms.NONE
    ]
    new_students = {
        student
        for student in unlisted_students
        if all(upload in new_uploads for upload in student.uploads)
    }
    conflicts = [
        *_find_similar_names(non_lms_students, unlisted_students, new_students),
        *_find_complementary_names(non_lms_students, new_students),
        *_find_spelling_variants(non_lms_students),
        *_find_shared_directories(non_lms_students, unlisted_students),
        *_find_false_canvas_names(unlisted_students),
    ]
    return [
        conflict
        for conflict in conflicts
        if any(upload in new_uploads for upload in conflict.uploads)
    ]


def _get_name_stem(name: str) -> frozenset[str]:
    """Return the words of `name` without numbers below 100, which can be version numbers."""
    return frozenset(_SHORT_NUMBER.sub(" ", " ".join(split_words(name))).split())


def _find_numbering_stem(students: Sequence[Student]) -> frozenset[str] | None:
    """Return the stem that most `students` share, as in `student_01`, `student_02`, or None."""
    stem_counts = Counter(
        _get_name_stem(student.person.name)
        for student in students
        if _SHORT_NUMBER.search(student.person.name) and "(" not in student.person.name
    )
    for stem, count in stem_counts.items():
        if count > 1 and count > len(students) / 2:
            return stem
    return None


def _has_own_directory(student: Student) -> bool:
    """Return whether the name of `student` comes from a directory or an archive in every path."""
    words = set(split_words(student.person.name))
    return all(
        any(words <= set(split_words(part)) for part in upload.path.split("/")[:-1])
        for upload in student.uploads
    )


def _is_assigned(student: Student) -> bool:
    return any(upload.assigned for upload in student.uploads)


def _is_similar_name(name: str, other_student: Student) -> bool:
    """Return whether the path label `name` can be a shorter form of the name of `other_student`."""
    stem = _get_name_stem(name)
    if other_student.person.system is Lms.CANVAS:  # Canvas joins the words of a name
        joined_name = join_words(other_student.person.name)
        return bool(stem) and all(len(word) > 1 and word in joined_name for word in stem)
    if is_same_name(name, other_student.person.name):
        return True
    return any(len(word) > 1 for word in stem) and stem <= _get_name_stem(other_student.person.name)


def _are_distinct_students(
    first_student: Student, second_student: Student, new_students: Collection[Student]
) -> bool:
    """Return whether `--student` or sibling directories show that these are two students."""
    if _is_assigned(first_student) and _is_assigned(second_student):
        return True
    if first_student in new_students and second_student in new_students:
        is_path_pair = first_student.person.system is second_student.person.system is Lms.NONE
        return (
            is_path_pair
            and _has_own_directory(first_student)
            and _has_own_directory(second_student)
        )
    # `--student` was used for one file of a download, and now the whole download is graded.
    for assigned_student, other_student in (
        (first_student, second_student),
        (second_student, first_student),
    ):
        if _is_assigned(assigned_student) and not _is_assigned(other_student):
            return _has_sibling_files(assigned_student, other_student)
    return False


def _has_sibling_files(first_student: Student, second_student: Student) -> bool:
    """Return whether an upload of `first_student` is in a download of `second_student`."""
    return any(
        upload.location.startswith(other_upload.download_path)
        for upload, other_upload in product(first_student.uploads, second_student.uploads)
        if upload.assigned and other_upload.location
    )


def _find_similar_names(
    non_lms_students: Sequence[Student],
    students: Sequence[Student],
    new_students: Collection[Student],
) -> Iterator[Conflict]:
    """Yield pairs such as `ada` and `ada_final`, where one name extends the other."""
    numbering_stem = _find_numbering_stem(non_lms_students)
    for student, other_student in product(non_lms_students, students):
        has_new_student = student in new_students or other_student in new_students
        if student is other_student or not has_new_student:
            continue
        names = (student.person.name, other_student.person.name)
        if all(
            _get_name_stem(name) == numbering_stem and _SHORT_NUMBER.search(name) for name in names
        ):
            continue
        is_similar = _is_similar_name(student.person.name, other_student)
        if is_similar and not _are_distinct_students(student, other_student, new_students):
            yield _build_name_conflict(
                (str(student), str(other_student)), [*student.uploads, *other_student.uploads]
            )


def _find_complementary_names(
    students: Sequence[Student], new_students: Collection[Student]
) -> Iterator[Conflict]:
    """Yield names with a common word and no common lesson, as `ada_start` and `ada_assets`."""
    numbering_stem = _find_numbering_stem(students)
    students_by_word: dict[str, list[Student]] = {}
    for student in students:
        stem = _get_name_stem(student.person.name)
        if stem == numbering_stem or _is_assigned(student) or _has_own_directory(student):
            continue
        for word in sorted(stem):
            if len(word) > 1 and word.isalpha():
                students_by_word.setdefault(word, []).append(student)
    for candidates in students_by_word.values():
        if len(candidates) < 2 or not any(student in new_students for student in candidates):
            continue
        lesson_sets = [
            {lesson for upload in student.uploads for lesson in upload.lessons}
            for student in candidates
        ]
        is_disjoint = sum(map(len, lesson_sets)) == len(set().union(*lesson_sets))
        if all(lesson_sets) and is_disjoint:
            names = " and ".join(f"`{student}`" for student in candidates)
            reason = f"{names} can be different lessons of one student, or several students"
            yield Conflict(reason, [upload for student in candidates for upload in student.uploads])


def _get_inner_names(student: Student) -> dict[Upload, tuple[str, ...]]:
    """Return the labels below the student's directory that do not repeat its name, by upload."""
    inner_names = {
        upload: tuple(
            normalize_text(name)
            for name in upload.sender.inner_names
            if not is_word_subset(student.person.name, name)
            and not is_word_subset(name, student.person.name)
        )
        for upload in student.uploads
    }
    return {upload: names for upload, names in inner_names.items() if names}


def _find_shared_directories(
    non_lms_students: Sequence[Student], students: Sequence[Student]
) -> Iterator[Conflict]:
    """Yield directories such as `section_a/` that can contain the files of several students.

    Two files for one lesson are accepted only if one name extends the other, as `draft` and
    `draft2` do, and if most other students have a directory too.
    """
    inner_names_by_student = {student: _get_inner_names(student) for student in non_lms_students}
    directory_counts = Counter(
        names
        for names_by_upload in inner_names_by_student.values()
        for names in set(names_by_upload.values())
    )
    students_with_directory = {
        student
        for student, names_by_upload in inner_names_by_student.items()
        if _has_own_directory(student)
        and len(set(names_by_upload.values())) <= 1
        and all(directory_counts[names] > 1 for names in names_by_upload.values())
    }
    has_directory_layout = len(students_with_directory) > (len(students) - 1) / 2
    student_names = {normalize_text(student.person.name) for student in students}
    student_stems = set(map(_get_name_stem, student_names))
    for student, names_by_upload in inner_names_by_student.items():
        contains_other_student = any(
            name in student_names and not is_index_label(name)
            for names in names_by_upload.values()
            for name in names
        )
        is_wrapper = len(students) == 1 and len(set(names_by_upload.values())) > 1
        competing_pairs = _list_competing_labels(
            (names, upload) for upload, names in names_by_upload.items()
        )
        are_versions = has_directory_layout and all(
            _is_version_pair(pair, student_stems) for pair in competing_pairs
        )
        if contains_other_student or is_wrapper or (competing_pairs and not are_versions):
            name = student.person.name
            reason = (
                f"`{name}` can be one student, or a directory of several students. If `{name}` is "
                f"one student, add `{name}` to the names of these files"
            )
            yield Conflict(reason, list(names_by_upload))


def _is_version_pair(
    label_paths: tuple[Sequence[str], Sequence[str]], student_stems: Collection[frozenset[str]]
) -> bool:
    """Return whether one of the two `label_paths` extends or renumbers the other path.

    A name whose stem is in `student_stems`, as `student_02` next to `student_01/`, is a student's.
    """
    (*first_parents, first_label), (*second_parents, second_label) = label_paths
    if first_parents != second_parents:
        return False
    if is_index_label(first_label) and is_index_label(second_label):
        return True
    shorter_stem, longer_stem = sorted(map(_get_name_stem, (first_label, second_label)), key=len)
    return shorter_stem <= longer_stem and shorter_stem not in student_stems


def _find_spelling_variants(students: Sequence[Student]) -> Iterator[Conflict]:
    """Yield names such as `Li/` and `li/`, if one download has the same lesson under both."""
    for student in students:
        uploads_by_download: dict[str, list[Upload]] = {}
        for upload in student.uploads:
            if not upload.assigned and not upload.migrated:
                uploads_by_download.setdefault(upload.download_path, []).append(upload)
        for uploads in uploads_by_download.values():
            for names in _list_competing_labels((upload.sender.name, upload) for upload in uploads):
                yield _build_name_conflict(names, uploads)


def _build_name_conflict(names: Iterable[str], uploads: Sequence[Upload]) -> Conflict:
    name, other_name = sorted(names)
    reason = f"`{name}` and `{other_name}` can be one student or two students"
    return Conflict(reason, uploads)


def _find_false_canvas_names(students: Sequence[Student]) -> Iterator[Conflict]:
    """Yield names like `shop_1_20231_ada` and `shop_1_20232_bo`, which resemble Canvas's."""
    if len(students) != 1:
        return
    named_uploads_by_download: dict[str, list[tuple[str, Upload]]] = {}
    for upload in students[0].uploads:
        if upload.sender.system is Lms.CANVAS and not upload.problem:
            original_name = upload.path.partition(f"_{upload.number}_")[2].partition(".")[0]
            # Digits and punctuation can number the copies of one file.
            letters = "".join(filter(str.isalpha, original_name))
            named_uploads_by_download.setdefault(upload.download_path, []).append((letters, upload))
    for named_uploads in named_uploads_by_download.values():
        if _list_competing_labels(named_uploads):
            reason = "these files can be attempts of one Canvas user, or files of several students"
            yield Conflict(reason, [upload for _, upload in named_uploads])


def _list_competing_labels[Label](
    labeled_uploads: Iterable[tuple[Label, Upload]],
) -> list[tuple[Label, Label]]:
    """Return each pair of different labels whose uploads can be work on the same lesson."""
    label_pairs = []
    upload_pairs = combinations(labeled_uploads, 2)
    for (first_label, first_upload), (second_label, second_upload) in upload_pairs:
        has_common_lesson = not set(first_upload.lessons).isdisjoint(second_upload.lessons)
        is_unreadable = bool(first_upload.problem or second_upload.problem)
        if first_label != second_label and (has_common_lesson or is_unreadable):
            label_pairs.append((first_label, second_label))
    return label_pairs
