"""A trainer for Double DQN and its descendants.

The names below are the whole Python interface, and every module of the package is internal. They
are imported on first use, so that the `ddqn` command does not wait for PyTorch.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ddqn_cli.api import Agent, Callback, DdqnError, evaluate, load_policy, resume, train

__all__ = ["Agent", "Callback", "DdqnError", "evaluate", "load_policy", "resume", "train"]

# An idle OpenMP thread spins, and so takes the core that another run's thread needs. This ends that
# in the runtimes of macOS and Windows, as PyTorch loads. spinning.py sees to Linux's.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("KMP_BLOCKTIME", "0")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("ddqn_cli.api"), name)


def __dir__() -> list[str]:
    return __all__
