"""Grading runs these checks too. No handout has this file."""

from daglab.checking import Hidden, Lab

hidden = Hidden()


@hidden.check(1)
def no_refunds(lab: Lab) -> None:
    with lab.part("an empty day"):
        lab.asks("`largest` returns 0 on a day with no refunds.")
        lab.plant("90/ex1/", {"refunds.json": []})
        lab.returned(lab.run("largest_refund"), "largest_refund", "largest", 0)
