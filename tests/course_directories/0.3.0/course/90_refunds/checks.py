"""Students get this file."""

from daglab.checking import Lab, Lesson

lesson = Lesson(90, "Refunds")


@lesson.exercise(1, "The largest refund", parts={"a usual day": 2, "an empty day": 1})
def largest_refund(lab: Lab) -> None:
    with lab.part("a usual day"):
        lab.asks("`largest` returns the largest refund in the list.")
        first, second, third, largest = sorted(lab.amounts(4))
        lab.plant("90/ex1/", {"refunds.json": [second, largest, first, third]})
        lab.returned(lab.run("largest_refund"), "largest_refund", "largest", largest)


lesson.written(2, "Where to read", points=2)
