"""Loads a course from its directory: settings, notebooks, exercises and their fixture files."""

from daglab.course.course import Course

__all__ = ["Course"]
