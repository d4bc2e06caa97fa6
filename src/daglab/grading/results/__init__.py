"""The results directory: what it stores, and the grades and outputs that are computed from it.

store.py, schema.py     uploads, check results and the index; migration.py reads older formats
course_identity.py      the course that a results directory belongs to
lesson_selection.py     the lessons and exercises of the assignment
attempts.py             the answers in each upload, and the order of uploads
student_submissions.py  the answers of one student that can count
job_planner.py          the answers that need a check
rubric.py               marking.toml: points, late penalty and overrides
grades.py               one student's grade; class_grades.py computes all of them
outputs.py              writes all output files, and prints the report of a command
"""
