"""Grading an exercise whose check has a fixture that is not a Python file."""

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from daglab.authoring.scaffold import create_course
from support.classroom import read_grades, run_grade_command, write_files

CHECKS = b"""\
from daglab.checking import Lab, Lesson

lesson = Lesson(90)
lesson.written(2, "Where to read")


@lesson.exercise(1, "A SQL template", fixtures=["load.sql"])
def check_rendered_query(lab: Lab) -> None:
    lab.returned(lab.run("load"), "load", "render", "SELECT 'load' FROM orders;")
"""
ANSWER = """\
%%dag ex_90_1.py
from airflow.sdk import DAG, task

with DAG("load"):

    @task(templates_exts=[".sql"])
    def render(query):
        return query

    render("load.sql")
"""


def test_grade_with_sql_fixture(bubblewrap, tmp_path):
    course_directory = tmp_path / "course"
    create_course(course_directory)
    lesson_directory = course_directory / "course" / "90_refunds"
    (lesson_directory / "hidden.py").unlink()
    fixture = b"SELECT '{{ dag.dag_id }}' FROM orders;"
    write_files(lesson_directory, {"checks.py": CHECKS, "files/load.sql": fixture})
    notebook = new_notebook(cells=[new_code_cell(ANSWER, id="ex-90-1")])
    nbformat.write(notebook, tmp_path / "ada.ipynb")
    process = run_grade_command(
        tmp_path / "ada.ipynb", tmp_path / "out", "--lessons", "90", cwd=course_directory
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert read_grades(tmp_path / "out")["ada"]["score"] == "1"
