"""A scheduler that skips the creation of DAG runs in a loop that cannot create any."""

from collections.abc import Callable
from typing import Any, override

from sqlalchemy.orm import Session

from daglab.airflow_runtime.required.scheduler import LoopTimer, Scheduler
from daglab.airflow_runtime.shared_state import SharedState


class ConditionalScheduler(Scheduler):
    """Creates DAG runs only in a loop in which all `run_conditions` return True."""

    def __init__(
        self,
        state: SharedState,
        executor: Any,
        timer: LoopTimer,
        run_conditions: list[Callable[[], bool]],
    ) -> None:
        super().__init__(state, executor, timer)
        self._run_conditions = run_conditions

    @override
    def _create_dagruns_for_dags(self, guard: Any, session: Session) -> None:
        if all(condition() for condition in self._run_conditions):
            super()._create_dagruns_for_dags(guard, session)
