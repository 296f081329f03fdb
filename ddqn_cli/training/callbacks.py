"""Code of the user's own that follows a run, with metrics and state that the run keeps."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from ddqn_cli import plugins
from ddqn_cli.agent.engines import Engine
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.settings import CallbackSettings, Settings
from ddqn_cli.errors import UsageError
from ddqn_cli.training.state import TrainState
from ddqn_cli.types import State

# Seeds the global random generators by the run's seed and some further numbers.
Seeded = Callable[..., AbstractContextManager[None]]


class RunContext:
    """What a callback sees of the run."""

    def __init__(self, folder: Path, settings: Settings, state: TrainState, engine: Engine) -> None:
        self.folder = folder
        self.settings: dict[str, Any] = settings.model_dump(mode="json")  # a copy, for reading
        self.network, self.target_network = engine.online, engine.learner.target
        self.optimizer = engine.learner.descent.optimizer
        self._state, self._settings, self._engine = state, settings, engine

    @property
    def policy_network(self) -> QNetwork:
        """The network that is evaluated and saved as weights."""
        return self._engine.policy_network()

    @property
    def frames(self) -> int:
        return self._state.frames

    @property
    def updates(self) -> int:
        return self._state.updates

    @property
    def episodes(self) -> int:
        return self._state.episodes

    def new_network(self) -> QNetwork:
        """A network like this run's, with newly drawn weights. What was measured stays the same."""
        network = QNetwork(self.network.task, self._settings.model, self._settings.agent)
        network.input.load_state_dict(self.network.input.state_dict())
        network.head.load_state_dict(self.network.head.state_dict())
        return network.to(self.network.device)

    def finish(self) -> None:
        """End the run after this step, as if its budget were spent."""
        self._state.finish_requested_at = self._settings.schedule.frames


class Callback:
    """Subclass it, and override what you need."""

    def on_start(self, run: RunContext) -> None:
        """Before the first step, and again after each resume."""

    def on_step(self, run: RunContext) -> None:
        """After each step of all environments."""

    def on_episode(self, run: RunContext, row: Mapping[str, float]) -> None:
        """After each training episode, with its row of `episodes.csv`."""

    def on_metrics(self, run: RunContext, row: Mapping[str, float]) -> None:
        """After each row of `metrics.csv`, with that row."""

    def on_evaluation(self, run: RunContext, row: Mapping[str, float]) -> None:
        """After each evaluation, with its row of `evaluations.csv`."""

    def on_end(self, run: RunContext) -> None:
        """After the last save of a run that has finished."""

    def figures(self) -> Mapping[str, float]:
        """Numbers for the next row of `metrics.csv`, where they stand as `callback.NAME`."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What each checkpoint keeps for this callback."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back what `state_dict` gave, on a resume."""


class Callbacks:
    """Any number of callbacks as one. Each one's state is saved under the name of its class."""

    def __init__(self, members: Sequence[Callback], seeded: Seeded) -> None:
        seen: Counter[str] = Counter()
        self._members: dict[str, Callback] = {}
        for member in members:
            name = type(member).__name__
            seen[name] += 1
            self._members[name if seen[name] == 1 else f"{name}-{seen[name]}"] = member
        self._seeded = seeded
        self._unclaimed: State = {}  # of callbacks that this resume was not given

    def emit(self, hook: str, run: RunContext, *row: Mapping[str, float]) -> None:
        """Call the method of `Callback` that has this name."""
        for name, member in self._members.items():
            method = getattr(member, hook)
            if getattr(method, "__func__", None) is not getattr(Callback, hook):  # seeding is slow
                with self._guarded(name, hook, run):
                    method(run, *row)

    @contextmanager
    def _guarded(self, name: str, method: str, run: RunContext) -> Iterator[None]:
        """Random numbers within depend on the seed and on where the run stands, and on no other
        call. So they repeat across resumes, and however often the run evaluates or logs.
        """
        moment = zlib.crc32(f"{name}.{method}".encode()), run.frames, run.episodes
        with self._seeded(*moment), plugins.blamed(f"The callback {name}.{method}"):
            yield

    def metrics(self, run: RunContext) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, member in self._members.items():
            with self._guarded(name, "figures", run):
                metrics = plugins.metrics_of(member, "callback.")
            for column, value in metrics.items():
                found[f"{column}.{name}" if column in found else column] = value
        return found

    def state_dict(self) -> State:
        return self._unclaimed | {name: each.state_dict() for name, each in self._members.items()}

    def load_state_dict(self, state: State) -> None:
        self._unclaimed = {name: x for name, x in state.items() if name not in self._members}
        for name, member in self._members.items():
            if name in state:
                member.load_state_dict(state[name])


def make_callbacks(named: CallbackSettings, given: Sequence[Callback], seeded: Seeded) -> Callbacks:
    for each in given:
        if not isinstance(each, Callback):
            raise UsageError(f"callbacks must be instances of ddqn_cli.Callback, not {each!r}.")
    with seeded():
        pairs = zip(named.paths, _kwargs_of_each(named), strict=True)
        own = [plugins.make(path, "callback", Callback, **kwargs) for path, kwargs in pairs]
    for each in (*own, *given):
        _check_hooks(type(each))
    return Callbacks([*own, *given], seeded)


def _kwargs_of_each(named: CallbackSettings) -> list[dict[str, Any]]:
    if isinstance(named.path, str):
        return [named.kwargs]
    names = [re.split("[.:]", path)[-1] for path in named.paths]
    for key, value in named.kwargs.items():
        if key not in names or not isinstance(value, dict):
            raise UsageError(
                f"callback.path is a list, so callback.kwargs.{key} must say whose it is: write "
                f"callback.kwargs.NAME.ARGUMENT=VALUE, where NAME is {' or '.join(names)}."
            )
    return [named.kwargs.get(name, {}) for name in names]


def _check_hooks(kind: type[Callback]) -> None:
    """A misspelt hook would never be called, and a new one must not meet a user's own method."""
    hooks = [name for name in vars(Callback) if name.startswith("on_")]
    for name in dir(kind):
        if name.startswith("on_") and name not in hooks and callable(getattr(kind, name)):
            raise UsageError(
                f"{kind.__name__}.{name} would never be called: the hooks are {', '.join(hooks)}. "
                "Use one of those, or a name that does not begin with on_."
            )
