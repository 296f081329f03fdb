"""The Python interface, which `ddqn_cli` offers under its own name."""

from ddqn_cli.api.agent import Agent
from ddqn_cli.api.functions import evaluate, resume, train
from ddqn_cli.api.policy import load_policy
from ddqn_cli.errors import DdqnError
from ddqn_cli.training.callbacks import Callback

__all__ = ["Agent", "Callback", "DdqnError", "evaluate", "load_policy", "resume", "train"]
