"""A hands-on Apache Airflow 3 course. In a notebook: `%load_ext daglab`, then `import daglab`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from daglab.notebook import *  # noqa: F403


# The notebook commands are imported lazily, because the CLI and Airflow never call them.
def __getattr__(name: str) -> Any:
    if not name.startswith("_") and name not in _SUBMODULES:
        notebook = import_module("daglab.notebook")
        if name in notebook.__all__:
            return getattr(notebook, name)
    raise AttributeError(f"module 'daglab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(import_module("daglab.notebook").__all__)


_SUBMODULES = {module.name for module in iter_modules(__path__)}  # noqa: F405
