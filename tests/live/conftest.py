import pytest

from daglab.errors import DaglabError
from daglab.grading.runner.sandbox_selection import verify_sandbox


@pytest.fixture(scope="session")
def bubblewrap():
    """Skip the test if no grading sandbox works on this machine."""
    try:
        verify_sandbox()
    except DaglabError as error:
        pytest.skip(str(error))
