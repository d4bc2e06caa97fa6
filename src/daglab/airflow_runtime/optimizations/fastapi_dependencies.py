"""Reduces FastAPI's work for route dependencies, of which Airflow has about ten thousand."""

from dataclasses import replace
from typing import Any

from fastapi import routing
from fastapi.dependencies import utils
from fastapi.utils import get_path_param_names


def cache_dependency_analysis() -> None:
    """Analyze each distinct dependency once. Each analysis builds validators that use memory."""
    get_dependant = utils.get_dependant
    cache: dict[object, Any] = {}

    def get_cached_dependant(
        *, path: str, call: Any, concurrency: Any = None, **kwargs: Any
    ) -> Any:
        # The cached value refers to `call` and `concurrency`, so their ids cannot be reused.
        cache_key = id(call), id(concurrency), frozenset(get_path_param_names(path)), repr(kwargs)
        # The Execution API modifies the signatures of its wrappers, so they are analyzed again.
        if cache_key not in cache or hasattr(call, "__wrapped__"):
            cache[cache_key] = get_dependant(
                path=path, call=call, concurrency=concurrency, **kwargs
            )
        return replace(
            cache[cache_key], path=path, dependencies=list(cache[cache_key].dependencies)
        )

    utils.get_dependant = get_cached_dependant
    routing.get_dependant = get_cached_dependant  # type: ignore[attr-defined]


def disable_dependency_thread_pool() -> None:
    """Run synchronous dependencies and response validation in the event loop's thread.

    None of them writes to the metadata database, so none can block on its lock.
    """
    serialize_response: Any = routing.serialize_response

    async def call_inline(function: Any, /, **kwargs: Any) -> Any:
        return function(**kwargs)

    def serialize_response_inline(**kwargs: Any) -> Any:
        return serialize_response(**kwargs | {"is_coroutine": True})

    routing.serialize_response = serialize_response_inline
    utils.run_in_threadpool = call_inline  # type: ignore[attr-defined,assignment]
