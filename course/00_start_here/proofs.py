from daglab.authoring.proofs import Constant, Right, Wrong

RETURN_TOTAL = 'return sum(line["price"] * line["count"] for line in basket)'
SELECT_ITEM = 'max(basket, key=lambda line: line["price"])["item"]'

ANSWERS = [
    Wrong("0.1", "ignores the count", {' * line["count"]': ""}, says="sum of the prices"),
    Wrong("0.1", "prints the result", {RETURN_TOTAL: "print(33)"}, says="seen: None"),
    Wrong(
        "0.1",
        "returns inside the loop",
        {RETURN_TOTAL: 'for line in basket:\n            return line["price"] * line["count"]'},
        says="the first line alone",
    ),
    Wrong(
        "0.1",
        "dict drops a repeated item",
        {RETURN_TOTAL: 'return sum({b["item"]: b["price"] * b["count"] for b in basket}.values())'},
        says="added up",
    ),
    Wrong(
        "0.1",
        "count of 0 becomes 1",
        {'line["count"]': '(line["count"] or 1)'},
        says="times its `count`",
    ),
    Wrong("0.1", "integer overflow", {RETURN_TOTAL: "return 10**400"}, says="OverflowError"),
    Constant("0.1", "total of the example", {RETURN_TOTAL: "return 33"}, says="seen: 33"),
    Right(
        "0.1",
        "pandas",
        {
            RETURN_TOTAL: "import pandas; "
            'return float(pandas.DataFrame(basket).eval("price*count").sum())'
        },
    ),
    Wrong("0.2", "returns the line", {'["item"]': ""}, says="whole line"),
    Wrong("0.2", "returns the price", {'["item"]': '["price"]'}, says="of the correct line"),
    Wrong("0.2", "compares names", {'line["price"]': 'line["item"]'}, says="highest `price`"),
    Wrong(
        "0.2",
        "compares line costs",
        {'line["price"]': 'line["price"] * line["count"]'},
        says="highest `price`",
    ),
    Wrong(
        "0.2",
        "compares prices as strings",
        {'line["price"]': 'str(line["price"])'},
        says="highest `price`",
    ),
    Constant("0.2", "item of the example", {SELECT_ITEM: '"tea"'}, says="seen: 'tea'"),
    Right("0.2", "sorted", {SELECT_ITEM: 'sorted(basket, key=lambda b: -b["price"])[0]["item"]'}),
]
