"""Waits for starting services, whether they run locally, in a container or in a sandbox."""

from collections.abc import Callable, Iterable, Iterator

from daglab.errors import DaglabError
from daglab.polling import poll
from daglab.stack.services import Service
from daglab.workspace import StackEndpoints

START_TIMEOUT_SECONDS = 180


class ServiceNotReadyError(DaglabError):
    """`service` exited or timed out during startup."""

    def __init__(self, service: Service, reason: str) -> None:
        super().__init__(f"{service.title} {reason}.")
        self.service = service


def iter_ready_services(
    services: Iterable[Service],
    endpoints: StackEndpoints,
    has_exited: Callable[[Service], bool] = lambda service: False,
) -> Iterator[Service]:
    """Yield each of `services` as soon as it accepts a login at `endpoints`.

    Raise ServiceNotReadyError if `has_exited` is true for a pending service, or after
    START_TIMEOUT_SECONDS.
    """
    pending_services = list(services)
    for _ in poll(timeout=START_TIMEOUT_SECONDS, initial_interval=0.05, max_interval=0.1):
        for service in list(pending_services):
            if has_exited(service):
                raise ServiceNotReadyError(service, "exited during startup")
            if service.is_ready(endpoints):
                pending_services.remove(service)
                yield service
        if not pending_services:
            return
    raise ServiceNotReadyError(
        pending_services[0], f"was not ready after {START_TIMEOUT_SECONDS} seconds"
    )
