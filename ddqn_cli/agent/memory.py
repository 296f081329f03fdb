"""What an agent remembers of its episode. Shapes: S stretches of play, T steps, M numbers of state.

A state is [learned | traces | last action, last reward, whether that was told, whether there was a
last step]. It is all zeros as an episode begins.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.agent.purity import pure
from ddqn_cli.types import Array, State, TaskSpec

_LEARNED = 64  # numbers in the recurrent layer
_WINDOW, _DECAYS = 3, (0.8, 0.95, 1.0)
_LARGEST = 8  # of a scaled trace
_MOST_TRACED = 64  # more inputs are traced as this many random mixtures
_UNTOLD = 0.25  # of training's episodes


class Stretch(NamedTuple):
    """What a network with memory takes in place of scaled observations."""

    scaled: Tensor  # [S * T, ...] consecutive observations
    states: Tensor  # [S, T, M] as they were when each was played
    worked_out: dict[tuple[nn.Module, bool], Tensor]  # once for each network in each mode
    wanted: Tensor | None = None  # [B] the steps to predict for, if not all


@pure
class Memory(nn.Module):
    """A gated linear recurrence (Feng et al. 2024), beside fixed traces of the inputs.

    The recurrence learns what to keep, through the steps of a stretch. The traces are the newest
    inputs and their decaying sums. They keep a cue for longer than any gradient reaches.
    """

    reward_unit: Tensor
    mixing: Tensor | None
    mean: Tensor
    gain: Tensor
    carry: Tensor
    intake: Tensor

    def __init__(self, task: TaskSpec, features: int, numbers: int, tallies: int = 0) -> None:
        """The last `numbers` of the `features` are the task's own, and not learned.

        Those are traced, along with `tallies` further numbers about each observation.
        """
        super().__init__()
        self._actions, self._choices = len(task.actions), len(task.choices) or 1
        events = self._actions + 4
        self._traced = slice(features - numbers, features + events)
        inputs = numbers + events + tallies
        traced = min(inputs, _MOST_TRACED)
        self._traced_inputs, self._traces = traced, traced * (_WINDOW + len(_DECAYS))
        self.size = _LEARNED + self._traces + self._choices + 3
        self.features = features + events + self._traces + traced + 2 * _LEARNED

        mixing = torch.randn(inputs, traced) / inputs**0.5
        self.register_buffer("mixing", mixing if len(mixing) > traced else None)
        self.register_buffer("reward_unit", torch.ones(()))
        self.register_buffer("mean", torch.zeros(self._traces + traced))
        self.register_buffer("gain", torch.ones(self._traces + traced))
        carry = torch.block_diag(torch.ones(_WINDOW - 1).diag(-1), torch.tensor(_DECAYS).diag())
        intake = torch.tensor([1.0] + [0.0] * (_WINDOW - 1) + [1.0] * len(_DECAYS))
        self.register_buffer("carry", carry, persistent=False)
        self.register_buffer("intake", intake.unsqueeze(1), persistent=False)

        self.read = nn.Sequential(
            nn.Linear(features + events, _LEARNED), nn.LayerNorm(_LEARNED), nn.ReLU()
        )
        self.ask = nn.Linear(self._traces + traced + _LEARNED, _LEARNED)
        self.gates = nn.Linear(_LEARNED, 2 * _LEARNED)
        self.gates.bias.data[:_LEARNED] = torch.linspace(-1, 5, _LEARNED)  # short and long memories

    def forward(self, features: Tensor, states: Tensor) -> Tensor:
        """The features [S * T, F] of each step, and after them what is remembered there.

        The learned part of a stretch's first state is taken as it was, and then worked out anew.
        """
        _, traces, last = self._split(states.flatten(0, 1))
        present = torch.cat([features.float(), self._events(last)], dim=1)
        read = self.read(present).float()
        keep, write = self.gates(read).float().chunk(2, dim=1)
        keep = keep.sigmoid()
        both = keep * last[:, -1:], (1 - keep) * write
        kept, added = (x.unflatten(0, (-1, states.shape[1])).unbind(1) for x in both)
        learned = [states[:, 0, :_LEARNED]]
        for share, new in zip(kept, added, strict=True):
            learned.append(torch.addcmul(new, share, learned[-1]))
        recalled = ((self._readable(traces) - self.mean) * self.gain).clamp(-_LARGEST, _LARGEST)
        held = torch.cat([recalled, torch.stack(learned[1:], 1).flatten(0, 1)], dim=1)
        # A product, since what to do about the present so often turns on the past.
        return torch.cat([present, read * self.ask(held), held], dim=1)

    def after(self, features: Tensor, tallies: Tensor, state: Tensor) -> Tensor:
        """The state [S, M] after one step, with what `forward` gave. Its last part is still 0."""
        _, traces, last = self._split(state)
        inputs = torch.cat([features[:, self._traced], tallies], dim=1)
        inputs = inputs if self.mixing is None else inputs @ self.mixing
        traces = self.carry @ traces.unflatten(1, (len(self.carry), -1))
        traces = traces + self.intake * inputs.unsqueeze(1)
        return torch.cat([features[:, -_LEARNED:], traces.flatten(1), 0 * last], dim=1)

    def _readable(self, traces: Tensor) -> Tensor:
        """Logarithms show a single cue, and the plain sums can be counted by."""
        sums = traces[:, -self._traced_inputs :]
        return torch.cat([traces.sign() * traces.abs().log1p(), sums], dim=1)

    def fit(self, states: Array) -> None:
        """Centre and scale the traces as these states [N, M] have them."""
        readable = self._readable(self._split(torch.tensor(states))[1])
        self.mean.copy_(readable.mean(dim=0))
        self.gain.copy_(1 / (1 + readable.std(dim=0)))

    def _split(self, states: Tensor) -> tuple[Tensor, ...]:
        return states.split([_LEARNED, self._traces, self._choices + 3], dim=1)

    def _events(self, last: Tensor) -> Tensor:
        action, reward, is_told, has_past = last.split([self._choices, 1, 1, 1], dim=1)
        numbers = torch.arange(self._actions, device=last.device)
        flags = (action.unsqueeze(2) == numbers).sum(dim=1) * has_past
        size = (reward / self.reward_unit).clamp(-1e6, 1e6).asinh()
        return torch.cat([flags, size, is_told, has_past, 1 - has_past], dim=1)


class Past:
    """The state [L, M] of each lane's episode, between steps. Without memory, M is 0."""

    def __init__(self, memory: Memory | None) -> None:
        self.is_kept = memory is not None
        self.states = self.before = np.zeros((0, memory.size if memory else 0), np.float32)

    def of(self, lanes: int) -> Array:
        """Another number of lanes than before begins new episodes."""
        if lanes != len(self.states):
            self.states = self.before = np.zeros((lanes, self.states.shape[1]), np.float32)
        return self.states

    def played(self, states: Array, actions: Array) -> None:
        """A step has left these states. Its reward is unknown until it is `paid`."""
        self.before, self.states = self.states, with_step(states, actions)

    def corrected(self, actions: Array) -> None:
        """These were played, whatever was chosen."""
        self.states = with_step(self.states, actions)

    def paid(self, rewards: Array) -> None:
        self.states = with_reward(self.states, rewards)

    def paid_in_training(self, rewards: Array, rng: np.random.Generator) -> None:
        """Some episodes are never told their rewards, so that a policy can do without them."""
        is_first, was_told = self.before[:, -1] == 0, self.before[:, -2] == 1
        is_told = np.where(is_first, rng.random(len(rewards)) >= _UNTOLD, was_told)
        self.paid(np.where(is_told, rewards, np.nan))

    def forget(self, ended: Array | bool) -> None:
        if self.is_kept and len(self.states):
            self.states = np.where(np.reshape(ended, (-1, 1)), np.float32(0), self.states)

    def state_dict(self) -> State:
        return {"states": self.states, "before": self.before}

    def load_state_dict(self, state: State) -> None:
        self.states, self.before = state["states"], state["before"]


def with_step(states: Array, actions: Array) -> Array:
    if not states.size:
        return states
    last = np.column_stack([actions, np.tile([0, 0, 1], (len(states), 1))])
    return np.hstack([states[:, : -last.shape[1]], last], dtype=np.float32, casting="unsafe")


def with_reward(states: Array, rewards: Array) -> Array:
    """NaN is a reward that is not known. An episode's first step has had none."""
    if not states.size:
        return states
    states, is_told = states.copy(), ~np.isnan(rewards) & (states[:, -1] == 1)
    states[:, -3], states[:, -2] = np.where(is_told, rewards, 0), is_told
    return states
