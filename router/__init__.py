"""Route email and news by topic. The names here are the whole public interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from router.api import Model
    from router.decision import Decision
    from router.errors import RouterError
    from router.pipeline.read.split import split

__all__ = ["Decision", "Model", "RouterError", "split"]

# Loaded on first use, so that the command line starts without Numba.
_HOMES = {
    "Decision": "decision",
    "Model": "api",
    "RouterError": "errors",
    "split": "pipeline.read.split",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'router' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"router.{_HOMES[name]}"), name)
    return value
