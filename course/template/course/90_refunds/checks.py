"""The checks of lesson 90. The handout contains this file."""

from daglab.checking import Lab, Lesson

lesson = Lesson(90, "Refunds")


@lesson.exercise(1, "The largest refund", parts={"a usual day": 2, "an empty day": 1})
def check_largest_refund(lab: Lab) -> None:
    """Check that `largest` finds a maximum that is neither the first nor the last amount."""
    with lab.part("a usual day"):
        lab.asks("`largest` returns the largest refund in the list.")
        first, second, third, largest = sorted(lab.amounts(4))
        lab.plant("90/ex1/", {"refunds.json": [second, largest, first, third]})
        lab.returned(lab.run("largest_refund"), "largest_refund", "largest", largest)


lesson.written(2, "Where to read", points=2)
