"""docs/teaching.md agrees with the lessons."""

import re

from daglab.grading.assignment import Assignment
from support import COURSE, ROOT

TEACHING_DOC_PATH = ROOT / "docs" / "teaching.md"


def read_duration_minutes(lesson_number):
    notebook_text = COURSE.get_notebook_path(lesson_number).read_text(encoding="utf-8")
    return int(re.search(r"Time: about (\d+) minutes", notebook_text)[1])


def format_duration_table():
    rows = [
        (
            f"{lesson.number:02} {lesson.title}",
            read_duration_minutes(lesson.number),
            len(lesson.exercises),
        )
        for lesson in COURSE.list_lessons()
    ]
    total_minutes = sum(minutes for _title, minutes, _exercise_count in rows)
    total_exercise_count = sum(exercise_count for _title, _minutes, exercise_count in rows)
    rows.append(("All", total_minutes, total_exercise_count))
    return "\n".join(
        f"| {title} | {minutes} | {exercise_count} |" for title, minutes, exercise_count in rows
    )


def test_duration_table_matches_lessons():
    assert format_duration_table() in TEACHING_DOC_PATH.read_text(encoding="utf-8")


def test_weekly_plan_covers_course():
    teaching_text = TEACHING_DOC_PATH.read_text(encoding="utf-8")
    weekly_minutes = re.findall(r"(?m)^\| \d \|.*\| (\d+) \|$", teaching_text)
    week_rows = re.findall(r"(?m)^\| \d \|.*?\| ([\d, ]+\| \d\d) \|", teaching_text)
    lessons_by_week = [re.findall(r"\d\d", row) for row in week_rows]
    planned_lessons = [int(number) for week in lessons_by_week for number in week]
    assert planned_lessons == list(Assignment(COURSE).lessons)
    assert list(map(int, weekly_minutes)) == [
        sum(map(read_duration_minutes, week)) for week in lessons_by_week
    ]


def test_listed_questions_exist():
    question_ids = re.findall(
        r"(?m)^\| (\d+\.q\d+) \|", TEACHING_DOC_PATH.read_text(encoding="utf-8")
    )
    assert question_ids
    assert [COURSE.get_question(question_id).id for question_id in question_ids] == question_ids
