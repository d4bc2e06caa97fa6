def get_provider_info() -> dict[str, object]:
    """Airflow calls this to learn what the package adds."""
    return {
        "package-name": "shop-provider",
        "name": "Shop",
        "description": "The shop's own task decorators",
        "task-decorators": [{"name": "checked", "class-name": "shop_provider.checked.checked"}],
    }
