from collections.abc import Callable
from typing import Any

from airflow.sdk import Context
from airflow.sdk.bases.decorator import DecoratedOperator, TaskDecorator, task_decorator_factory
from airflow.sdk.exceptions import AirflowSkipException


class CheckedOperator(DecoratedOperator):
    """Runs a function that returns a list of dicts, and checks them before they go on."""

    custom_operator_name = "@task.checked"

    def __init__(self, *, fields: list[str], skip_if_empty: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fields = fields
        self.skip_if_empty = skip_if_empty

    def execute(self, context: Context) -> list[dict[str, Any]]:
        arguments = self.determine_kwargs({**context, **self.op_kwargs})
        rows = self.python_callable(*self.op_args, **arguments)
        if self.skip_if_empty and not rows:
            raise AirflowSkipException("There are no rows")
        for number, row in enumerate(rows, start=1):
            for field in self.fields:
                if row.get(field) is None:
                    raise ValueError(f"Row {number} has no {field}")
        return rows


def checked(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> TaskDecorator:
    return task_decorator_factory(
        python_callable, decorated_operator_class=CheckedOperator, **kwargs
    )
