"""What runs the learner's update: plainly, on two threads, or as a graph."""

import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ddqn_cli import plugins
from ddqn_cli.agent.average import WeightAverage
from ddqn_cli.agent.graphs import Graphed
from ddqn_cli.agent.learner import Found, Learner
from ddqn_cli.agent.networks import QNetwork, passes
from ddqn_cli.agent.noise import Noise
from ddqn_cli.config.fields import flatten
from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import DivergedError
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.types import Batch, State

_Result = TypeVar("_Result")
_NORM_EVERY = 10  # updates; a norm reads every gradient once more


def tensors_of(batch: Batch) -> dict[str, Tensor]:
    return {name: torch.as_tensor(x) for name, x in batch.columns.items()}


class Engine:
    """Gives each update its noise, seeds and precision, and keeps its metrics and the average."""

    def __init__(
        self, learner: Learner, settings: Settings, rng: np.random.Generator, bf16: bool = False
    ) -> None:
        self.learner, self.online = learner, learner.online
        span = settings.agent.average_updates
        self.average = WeightAverage(self.online, span) if span else None
        self._rng, self._noise, self._bf16 = rng, Noise(rng, self.online.device), bf16
        self._runs_own_code, self._is_shared = bool(settings.update_code), False
        self._totals: dict[str, Tensor] = {}  # on the device, and read only when it is time to log
        self._counts: dict[str, int] = {}

    def update(self, batch: Batch, lr: float) -> Found:
        if self._is_shared:
            self._notice_outside_changes()
        self._logs_norm = self._counts.get("loss", 0) % _NORM_EVERY == 0
        found = self._run(tensors_of(batch), lr)
        self._add_metrics(found.metrics)
        return found

    def _run(self, columns: dict[str, Tensor], lr: float) -> Found:
        with self._updating(self._noise):
            found = self.learner.update(columns, lr)
        self._after_step()
        return found

    @contextmanager
    def _updating(self, noise: Noise) -> Iterator[None]:
        device = self.online.device
        seeded = seeded_globals(self._rng, device) if self._runs_own_code else nullcontext()
        with seeded, passes(noise, bf16=self._bf16):
            try:
                yield
            finally:
                self.online.set_learning(False)

    def _after_step(self) -> None:
        if self._logs_norm:
            self._add_metrics({"grad_norm": self.learner.descent.gradient_norm()})
        if self.average:
            self.average.update()

    def beside(self, work: Callable[[], _Result]) -> Callable[[], _Result]:
        """Begin work that reads the weights as they stand. Returns what gives its result."""
        result = work()
        return lambda: result

    def wait(self) -> None:
        """Until nothing else uses the networks."""

    def close(self) -> None:
        """After the last update."""

    def sync_target(self) -> None:
        self.wait()
        self.learner.sync_target()

    def share_network(self) -> None:
        """From now on, other code may change the online network between updates."""
        self._is_shared = True
        if self.average:
            self.average.is_shared = True

    def _notice_outside_changes(self) -> None:
        self.online.inspect_layers()
        if self.average:
            self.average.adopt_outside_changes()

    def policy_network(self) -> QNetwork:
        """The network that is evaluated and saved as weights, as it stands now."""
        return self.average.current_network() if self.average else self.online

    def _add_metrics(self, metrics: dict[str, Tensor]) -> None:
        for name, value in metrics.items():
            total = self._totals.get(name)
            self._totals[name] = value.clone() if total is None else total.add(value)
            self._counts[name] = self._counts.get(name, 0) + 1

    def pop_metrics(self) -> dict[str, float]:
        """Means over the updates since the last call, and the metrics of the parts."""
        means = {name: total.item() / self._counts[name] for name, total in self._totals.items()}
        self._totals, self._counts = {}, {}
        learner = self.learner
        parts = {"model": self.online.torso, "optim": learner.descent.optimizer, **learner.parts}
        for name, part in parts.items() if means else ():
            means |= plugins.metrics_of(part, f"{name}.")
        return means

    def check_finite(self) -> None:
        for name, value in flatten(self.state_dict() | {"parts": {}}).items():
            if isinstance(value, Tensor) and not value.isfinite().all():
                raise DivergedError(f"The learner's {name} is no longer finite.")

    def state_dict(self) -> State:
        return {
            **self.learner.state_dict(),
            **({"average": self.average.state_dict()} if self.average else {}),
            "rng": self._rng.bit_generator.state,
            "metrics": {"totals": self._totals, "counts": self._counts},
        }

    def load_state_dict(self, state: State) -> None:
        with self._updating(self._noise):  # a part may have to see a batch
            self.learner.load_state_dict(state)
        if self.average:
            self.average.load_state_dict(state["average"])
        self._rng.bit_generator.state = state["rng"]
        self._totals, self._counts = (dict(state["metrics"][x]) for x in ("totals", "counts"))


class OverlappedEngine(Engine):
    """A second thread acts and predicts while this one finds the target, and then descends while
    this one plays. It works in the order given, so the results are those of one thread.

    Unless the network is known to be a plain function of its input, all is done in turn.
    """

    def __init__(
        self, learner: Learner, settings: Settings, rng: np.random.Generator, bf16: bool = False
    ) -> None:
        super().__init__(learner, settings, rng, bf16)
        # Each thread has its own rule for denormals.
        self._thread = ThreadPoolExecutor(1, "ddqn", lambda: torch.set_flush_denormal(True))
        self._newest: Future[Any] | None = None
        self._descending: Future[None] | None = None

    def update(self, batch: Batch, lr: float) -> Found:
        if self._descending:
            self._descending.result()
        return super().update(batch, lr)

    def _run(self, columns: dict[str, Tensor], lr: float) -> Found:
        learner = self.learner
        if not self.online.is_pure or learner.parts:
            self.wait()
            return super()._run(columns, lr)
        with self._updating(self._noise):
            batch = learner.prepare(columns)
            predicting = self._submit(learner.predict, batch)
            loss, found = learner.loss(batch, learner.target_of(batch), predicting.result())
        self._descending = self._submit(self._descend, loss, lr)
        return found

    def _descend(self, loss: Tensor, lr: float) -> None:
        self.learner.descend(loss, lr)
        self._after_step()

    def beside(self, work: Callable[[], _Result]) -> Callable[[], _Result]:
        if self._is_shared:
            self.online.inspect_layers()
        return self._submit(work).result if self.online.is_pure else super().beside(work)

    def _submit(self, work: Callable[..., _Result], *arguments: object) -> Future[_Result]:
        self._newest = self._thread.submit(contextvars.copy_context().run, work, *arguments)
        return self._newest

    def wait(self) -> None:
        if self._newest:
            self._newest.result()

    def close(self) -> None:
        self._thread.shutdown()


class GraphedEngine(Engine):
    """Records the update once. An optimiser's step that a graph cannot hold follows each replay."""

    def __init__(
        self, learner: Learner, settings: Settings, rng: np.random.Generator, bf16: bool = False
    ) -> None:
        super().__init__(learner, settings, rng, bf16)
        self._graph = Graphed(self._recorded, self._noise, self._changing_tensors)
        self._lr_type = torch.float64 if self.online.device.type == "cpu" else torch.float32

    def _run(self, columns: dict[str, Tensor], lr: float) -> Found:
        self._names, descent = list(columns), self.learner.descent
        each, metrics = self._graph(torch.tensor(lr, dtype=self._lr_type), *columns.values())
        if not descent.is_capturable:
            descent.step(lr)
        self._after_step()
        return Found(each.clone(), metrics)  # the next replay overwrites

    def _recorded(self, noise: Noise, lr: Tensor, *columns: Tensor) -> Found:
        with self._updating(noise), self.learner.descent.recording():
            return self.learner.update(dict(zip(self._names, columns, strict=True)), lr)

    def _notice_outside_changes(self) -> None:
        super()._notice_outside_changes()
        self._graph.check_state()

    def _changing_tensors(self) -> list[Tensor]:
        return [*self.learner.descent.recorded_tensors(), *self.online.buffers()]
