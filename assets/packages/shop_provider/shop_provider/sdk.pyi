from typing import Any

from airflow.sdk.bases.decorator import TaskDecorator
from airflow.sdk.definitions.decorators import TaskDecoratorCollection

class _ShopDecorators(TaskDecoratorCollection):
    def checked(
        self, *, fields: list[str], skip_if_empty: bool = False, **kwargs: Any
    ) -> TaskDecorator:
        """Fail the task if a row that it returns has no value for one of `fields`."""

task: _ShopDecorators
