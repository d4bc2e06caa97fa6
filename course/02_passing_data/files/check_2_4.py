"""The check of exercise 2.4 writes this file, and runs it to send SavedCarts through XCom."""

from airflow.sdk import dag, task


def build_version_1_cart(customer, items):
    """Return an object that Airflow serializes exactly like version 1 of `SavedCart`."""
    members = {
        "__module__": "shop_types_saved",
        "__version__": 1,
        "serialize": lambda _: {"customer": customer, "items": items},
    }
    return type("SavedCart", (), members)()


def describe_cart(cart):
    """Return the class name, `customer` and `counts` of `cart` as a JSON-serializable dict."""
    attributes = {name: getattr(cart, name, None) for name in ("customer", "counts")}
    if isinstance(attributes["counts"], dict):
        attributes["counts"] = dict(attributes["counts"])
    return {"class": type(cart).__name__, **attributes}


@dag(tags=["check"])
def check_2_4_saved_cart():
    @task
    def send(dag_run=None):
        from shop_types_saved import SavedCart

        carts = dag_run.conf["carts"]
        if dag_run.conf["version"] == 1:
            return [build_version_1_cart(cart["customer"], cart["items"]) for cart in carts]
        return [SavedCart(cart["customer"], cart["counts"]) for cart in carts]

    @task
    def receive(carts):
        return [describe_cart(cart) for cart in carts]

    receive(send())


check_2_4_saved_cart()
