"""Utilities shared by the tests and the benchmarks."""

from daglab.course import Course
from daglab.course.package_paths import get_shipped_root

ROOT = get_shipped_root()
COURSE = Course(ROOT)
