"""The pytest options and fixtures of `daglab test`, for a clone and for an instructor's course."""

import random
from collections.abc import Iterator
from pathlib import Path

import pytest

import daglab.import_blocklist  # noqa: F401
from daglab.airflow_client.client import Client
from daglab.course import Course
from daglab.stack.temporary_stack import run_temporary_stack
from daglab.workspace import Workspace


def pytest_addoption(parser: pytest.Parser) -> None:
    """Register the options that select and order tests."""
    parser.addoption("--all", action="store_true", help="also run the tests marked `slow`")
    parser.addoption(
        "--trials", action="store_true", help="also run the tests marked `slow` or `trial`"
    )
    parser.addoption("--shuffle", type=int, metavar="SEED", help="run the tests in a random order")
    parser.addoption(
        "--share",
        type=int,
        default=100,
        metavar="PERCENT",
        help="run this percentage of the selected tests, and skip the others",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Register the `slow` and `trial` markers."""
    config.addinivalue_line("markers", "slow: selected only by --all or --trials")
    config.addinivalue_line("markers", "trial: exhaustive; selected only by --trials")


def _is_selected(item: pytest.Item, config: pytest.Config) -> bool:
    if config.getoption("--trials"):
        return True
    if item.get_closest_marker("trial"):
        return False
    return config.getoption("--all") or not item.get_closest_marker("slow")


@pytest.hookimpl(trylast=True)  # after -k, so that --share applies to the tests that -k selected
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Apply --all, --trials, --shuffle and --share to `items`, in place."""
    config.hook.pytest_deselected(items=[item for item in items if not _is_selected(item, config)])
    items[:] = [item for item in items if _is_selected(item, config)]
    if (seed := config.getoption("--shuffle")) is not None:
        random.Random(seed).shuffle(items)
    sample_size = len(items) * config.getoption("--share") // 100
    for item in items[sample_size:]:
        item.add_marker(pytest.mark.skip(reason="not in the --share sample"))


@pytest.fixture(scope="session")
def workspace() -> Iterator[Workspace]:
    """Yield the session's running stack, at a path with a space and a non-ASCII letter."""
    with run_temporary_stack(Course.find(Path.cwd()), prefix="daglab tést ") as test_workspace:
        yield test_workspace


@pytest.fixture(scope="session")
def client(workspace: Workspace) -> Iterator[Client]:
    """Yield a REST client for the Airflow of `workspace`."""
    with Client(workspace.load_endpoints()) as airflow_client:
        yield airflow_client
