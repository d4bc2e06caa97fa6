"""Grading runs these checks too. The handout does not contain this file."""

from daglab.checking import Hidden, Lab

hidden = Hidden()


@hidden.check(1)
def check_no_refunds(lab: Lab) -> None:
    """Check that `largest` returns 0 for an empty list."""
    with lab.part("an empty day"):
        lab.asks("`largest` returns 0 on a day with no refunds.")
        lab.plant("90/ex1/", {"refunds.json": []})
        lab.returned(lab.run("largest_refund"), "largest_refund", "largest", 0)
