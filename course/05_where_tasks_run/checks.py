from collections.abc import Iterable
from typing import NamedTuple

from course.shared.parse_time import assert_parses_without_input
from daglab.checking import Lab, Lesson

BUILD_TIMEOUT_SECONDS = 90  # the first run of a task builds its virtualenv
CURRENCY_SIGNS = {"EUR": "€", "USD": "$", "GBP": "£"}
CONVERSION_TASK_IDS = {"USD": "convert_usd", "GBP": "convert_gbp"}

lesson = Lesson(5, "Where tasks run")


class Price(NamedTuple):
    """An amount in cents, and its currency code."""

    cents: int
    currency: str


def _format_label(price: Price) -> str:
    """Return the label of `price`, such as "$1,234.50" or "€1.234,50"."""
    amount = f"{price.cents // 100:,}.{price.cents % 100:02}"
    if price.currency == "EUR":
        amount = amount.translate(str.maketrans(",.", ".,"))
    return CURRENCY_SIGNS[price.currency] + amount


def _generate_prices(
    lab: Lab, currencies: Iterable[str], min_cents: int = 100, max_cents: int = 9999
) -> list[Price]:
    """Return one price of `min_cents` to `max_cents` for each of `currencies`."""
    return [Price(lab.rng.randint(min_cents, max_cents), currency) for currency in currencies]


def _write_labels(lab: Lab, prefix: str, prices: list[Price]) -> None:
    """Replace the objects under `prefix` with a labels.json that has the labels of `prices`."""
    lab.plant(prefix, {"labels.json": [_format_label(price) for price in prices]})


def _assert_decorator_kept(lab: Lab, dag_id: str, task_id: str) -> None:
    """Assert that `task_id` is a `@task.external_python`, and that the file names SHOP_PYTHON."""
    lab.asks(f"The task `{task_id}` keeps its decorator, `@task.external_python`.")
    lab.kind(dag_id, task_id, "@task.external_python")
    lab.require(
        "SHOP_PYTHON" in lab.words(),
        "The file no longer uses the Python interpreter in the environment variable `SHOP_PYTHON`.",
    )


@lesson.exercise(1, "A function that travels alone")
def check_external_python(lab: Lab) -> None:
    """Requirements:

    - `total` keeps its decorator.
    - It returns the sum, in cents, of the dollar prices in labels.json.
    """
    dag_id = "dollar_prices"
    _assert_decorator_kept(lab, dag_id, "total")

    lab.asks("`total` returns the sum, in cents, of the dollar prices in `05/ex1/labels.json`.")
    assert_parses_without_input(lab, dag_id, "05/ex1/")
    dollar_prices = _generate_prices(lab, ["USD", "USD"])
    dollar_prices += [dollar_prices[0], *_generate_prices(lab, ["USD"], 100_000, 400_000)]
    other_prices = _generate_prices(lab, ["EUR", "GBP"])
    for prices in (lab.shuffled(dollar_prices + other_prices), other_prices):
        _write_labels(lab, "05/ex1/", prices)
        expected = sum(price.cents for price in prices if price.currency == "USD")
        all_currencies_mistake = (
            sum(price.cents for price in prices),
            "That is the sum of all prices.",
        )
        lab.returned(lab.run(dag_id), dag_id, "total", expected, mistakes=[all_currencies_mistake])


@lesson.exercise(2, "What goes in and what comes out")
def check_arguments_and_result(lab: Lab) -> None:
    """Requirements:

    - `cheapest` keeps its decorator.
    - It uses the `currency` param of the DAG run, whose default is EUR.
    - It finds the lowest price in that currency.
    - It returns a dict with `cents` and `currency`.
    """
    dag_id = "cheapest_price"
    _assert_decorator_kept(lab, dag_id, "cheapest")

    lab.asks(
        "`cheapest` returns the lowest price in the currency that the `currency` param names, as "
        "a dict with `cents` and `currency`."
    )
    # A lowest price above 0 is neither first nor last, in the list or in the order of the labels.
    lowest_prices = [*_generate_prices(lab, ["EUR", "USD"], 200, 999), Price(0, "GBP")]
    higher_prices = _generate_prices(lab, CURRENCY_SIGNS, 1000, 1999)
    highest_prices = _generate_prices(lab, CURRENCY_SIGNS, 100_000, 199_999)
    _write_labels(lab, "05/ex2/", higher_prices + lowest_prices + highest_prices)
    for price in lowest_prices:
        conf = {} if price.currency == "EUR" else {"currency": price.currency}
        lab.returned(lab.run(dag_id, conf), dag_id, "cheapest", price._asdict())


@lesson.exercise(3, "Build it once")
def check_cached_virtualenv(lab: Lab) -> None:
    """Requirements:

    - `unreadable` is a `@task.virtualenv` task.
    - It returns a list of the labels for which `shop_money.parse` raises ValueError.
    - The labels keep their original order.
    - A second DAG run does not build the virtualenv again.
    """
    dag_id = "label_review"
    lab.asks("`unreadable` is a `@task.virtualenv` task.")
    lab.kind(dag_id, "unreadable", "@task.virtualenv")

    lab.asks(
        "`unreadable` returns a list of the labels for which `shop_money.parse` raises "
        "`ValueError`, in their original order."
    )
    prices = [*_generate_prices(lab, CURRENCY_SIGNS), Price(0, "USD"), Price(123_450, "EUR")]
    valid_labels = [_format_label(price) for price in prices]
    amount = lab.rng.randint(1, 99)
    repeated_label = f"{amount} coins"
    invalid_labels = [f"${amount},5", "", f"€{amount}.50", f" ${amount}.00", f"£10{amount:02}.00"]
    middle_labels = lab.shuffled(valid_labels + invalid_labels)
    for labels in ([repeated_label, *middle_labels, repeated_label], valid_labels):
        lab.plant("05/ex3/", {"labels.json": labels})
        cascade = lab.run(dag_id, seconds=BUILD_TIMEOUT_SECONDS)
        expected = [label for label in labels if label not in valid_labels]
        lab.returned(cascade, dag_id, "unreadable", expected)

    lab.asks("A second DAG run reuses the cached virtualenv of `unreadable`.")
    lab.require(
        "Reusing cached Python virtual" in lab.ran(cascade, dag_id, "unreadable").log.text,
        "In the second DAG run, the task `unreadable` built its virtualenv again.",
    )


@lesson.exercise(4, "Choose the conversions")
def check_branch_in_other_python(lab: Lab) -> None:
    """Requirements:

    - `choose` is a branch task that runs in another Python, upstream of both conversions.
    - It reads the labels with `shop_money`.
    - `convert_usd` runs if and only if there is a price in dollars.
    - `convert_gbp` runs if and only if there is a price in pounds.
    """
    dag_id = "convert_prices"
    lab.asks(
        "`choose` is a branch task that runs in another Python interpreter, and is upstream "
        "of `convert_usd` and `convert_gbp`."
    )
    lab.kind(dag_id, "choose", "@task.branch_external_python", "@task.branch_virtualenv")
    for task_id in CONVERSION_TASK_IDS.values():
        lab.in_order(dag_id, "choose", task_id)

    lab.asks("`choose` reads the labels with `shop_money`.")
    packages = {name.partition(".")[0] for name in lab.list_imported_names()}
    lab.require(
        "shop_money" in packages | lab.words(), "The answer uses nothing from `shop_money`."
    )

    lab.asks(
        "`convert_usd` runs if and only if a price is in dollars, and `convert_gbp` runs if "
        "and only if a price is in pounds."
    )
    for prices in (
        _generate_prices(lab, ["GBP", "USD", "USD", "EUR"]),
        _generate_prices(lab, ["EUR", "USD", "EUR"]),
        [Price(0, "GBP")],
        _generate_prices(lab, ["EUR", "EUR"]),
    ):
        _write_labels(lab, "05/ex4/", prices)
        currencies = sorted({price.currency for price in prices})
        expected_states = {
            task_id: "success" if currency in currencies else "skipped"
            for currency, task_id in CONVERSION_TASK_IDS.items()
        }
        cascade = lab.run(dag_id, seconds=BUILD_TIMEOUT_SECONDS)
        lab.states(cascade, dag_id, expected_states, f"for prices in {', '.join(currencies)}")
