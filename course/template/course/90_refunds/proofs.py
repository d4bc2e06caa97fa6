"""`daglab test` checks these answers, in addition to the starter and the solution."""

from daglab.authoring.proofs import Right, Wrong

ANSWERS = [
    Wrong("90.1", "the smallest", {"max(": "min("}, says="is not right"),
    Wrong("90.1", "forgets the empty day", {", default=0": ""}, says="a day with no refunds"),
    Right("90.1", "sorted", {"max(refunds, default=0)": "sorted([0, *refunds])[-1]"}),
]
