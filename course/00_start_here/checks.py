from daglab.checking import Json, Lab, Lesson

ITEM_NAMES = ["cup", "tea", "teapot", "spoon", "tray", "jug", "honey"]

lesson = Lesson(0, "Start here")


def _generate_items(lab: Lab, count: int) -> list[str]:
    """Return `count` distinct random item names in alphabetical order."""
    names = sorted(lab.rng.sample(ITEM_NAMES, count))
    return [f"{name}-{lab.rng.randint(100, 999)}" for name in names]


def _build_line(item: str, price: int, count: int) -> Json:
    return {"item": item, "price": price, "count": count}


@lesson.exercise(1, "Add up a basket")
def check_basket_total(lab: Lab) -> None:
    """Requirements:

    - `total` returns the result.
    - The cost of a line is its `price` times its `count`.
    - Every line is added, including a repeated line.
    """
    lab.asks("`total` returns each line's `price` times its `count`, added up.")
    items = lab.shuffled(_generate_items(lab, 3))
    prices = sorted(lab.amounts(3, 2, 89), reverse=True)
    # The first line has the highest price and count, so the total and the `mistakes` all differ.
    repeated_line = _build_line(items[1], prices[1], lab.rng.randint(2, 9))
    basket = [
        _build_line(items[0], prices[0], lab.rng.randint(10, 12)),
        repeated_line,
        _build_line(items[2], prices[2], 0),
        repeated_line,
    ]
    lab.plant("00/ex1/", {"basket.json": basket})
    costs = [line["price"] * line["count"] for line in basket]
    mistakes = [
        (sum(line["price"] for line in basket), "That is the sum of the prices alone."),
        (costs[0], "That is the cost of the first line alone."),
    ]
    lab.returned(lab.run("basket_total"), "basket_total", "total", sum(costs), mistakes=mistakes)


@lesson.exercise(2, "Read a failure")
def check_dearest_item(lab: Lab) -> None:
    """Requirements:

    - `dearest` succeeds.
    - It selects the line with the highest `price`.
    - It returns only the `item` of that line.
    """
    lab.asks("`dearest` returns the `item` name of the line with the highest `price`.")
    items = _generate_items(lab, 5)
    # The expected line is neither first nor last by index, item, count, cost or price as a string.
    expected_line = _build_line(items[1], lab.rng.randint(100, 199), 2)
    basket = [
        _build_line(items[2], lab.rng.randint(10, 19), 3),
        _build_line(items[4], lab.rng.randint(20, 49), 99),
        expected_line,
        _build_line(items[0], lab.rng.randint(2, 9), 1),
        _build_line(items[3], lab.rng.randint(50, 99), 1),
    ]
    lab.write("00/basket.json", basket)
    mistakes = [
        (expected_line, "That is the whole line, not only its `item`."),
        (expected_line["price"], "That is the `price` of the correct line, not its `item`."),
    ]
    cascade = lab.run("dearest_item")
    lab.returned(cascade, "dearest_item", "dearest", expected_line["item"], mistakes=mistakes)
