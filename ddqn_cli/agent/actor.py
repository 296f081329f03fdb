"""Choosing actions in training."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ddqn_cli.agent.exploration import Choice, Rule
from ddqn_cli.agent.graphs import Graphed
from ddqn_cli.agent.memory import Past
from ddqn_cli.agent.networks import QNetwork, passes
from ddqn_cli.agent.noise import Noise
from ddqn_cli.agent.parts import Part
from ddqn_cli.agent.policy import Decision, GreedyPolicy, Outputs
from ddqn_cli.columns import EXPLORED, MEMORY
from ddqn_cli.types import Array, Final, State, Transitions


class Actor:
    """Plays a batch of lanes by an exploration rule, which may ask the greedy policy."""

    def __init__(
        self,
        network: QNetwork,
        rule: Rule,
        rng: np.random.Generator,
        graphed: bool = False,
        parts: Sequence[Part] = (),
    ) -> None:
        self.rule, self._rng, self._parts = rule, rng, parts
        self._policy, self.past = GreedyPolicy(network), Past(network.memory)
        self.explored: Array | None = None  # which of the newest actions explored
        self._noise = Noise(rng, network.device)
        self._is_graphed, self._graphs = graphed, dict[tuple[int, bool], Graphed[Outputs]]()

    def act(self, obs: Array, epsilon: float, mask: Array | None = None, frames: int = 0) -> Array:
        """`mask` [L, A] says which actions are legal."""
        decide = functools.partial(self._decide, obs, mask, self.past.of(len(obs)))
        choice = steered = Choice(obs, mask, epsilon, frames, self._rng, decide)
        for part in self._parts:
            steered = part.steer(steered)
        actions, self.explored = self.rule(steered)
        if steered is not choice:
            self.explored |= (actions != choice.greedy.actions).reshape(len(obs), -1).any(axis=1)
        if self.past.is_kept:
            self.past.played(choice.greedy.memory, actions)
        return actions

    def _decide(self, obs: Array, mask: Array | None, memory: Array) -> Decision:
        if self._is_graphed:
            if (form := (len(obs), mask is None)) not in self._graphs:  # an `Agent`'s may vary
                self._graphs[form] = Graphed(self._recorded, self._noise)
            given = (torch.from_numpy(x) for x in (obs, memory, mask) if x is not None)
            return self._policy.decision(self._graphs[form](*given))
        with passes(self._noise, noise_per_row=True):
            return self._policy.act(obs, mask, memory)

    @torch.no_grad()
    def _recorded(
        self, noise: Noise, obs: Tensor, memory: Tensor, mask: Tensor | None = None
    ) -> Outputs:
        with passes(noise, noise_per_row=True):
            return self._policy(obs, mask, memory)

    def completed(self, step: Transitions) -> Transitions:
        """The step that followed the newest actions, with what the replay needs to know of them."""
        columns = {} if self.explored is None else {EXPLORED.name: self.explored}
        if self.past.is_kept:
            columns[MEMORY] = self.past.before
            self.past.corrected(step.action)
            self.past.paid_in_training(step.reward, self._rng)
        return step._replace(columns=columns | step.columns, finals=self.remembered(step.finals))

    def remembered(self, finals: dict[int, Final]) -> dict[int, Final]:
        if not self.past.is_kept:
            return finals
        return {
            lane: Final(frame, columns | {MEMORY: self.past.states[lane]})
            for lane, (frame, columns) in finals.items()
        }

    def end_episodes(self, ended: Array | bool) -> None:
        self.past.forget(ended)
        self.rule.end_episodes(ended)
        for part in self._parts:
            part.end_episodes(ended)

    def state_dict(self) -> State:
        rng = self._rng.bit_generator.state
        state = {"rng": rng, "rule": self.rule.state_dict(), "explored": self.explored}
        return state | ({"past": self.past.state_dict()} if self.past.is_kept else {})

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["rng"]
        self.rule.load_state_dict(state["rule"])
        self.explored = state["explored"]
        if self.past.is_kept:
            self.past.load_state_dict(state["past"])
