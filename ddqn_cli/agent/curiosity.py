"""Directed exploration: some episodes seek what has been tried least. Shapes: L lanes, A actions.

A second head learns how much novelty lies ahead of each action. It only steers training's play, so
no score, Q-value or saved policy holds any of it.
"""

import dataclasses

import numpy as np
import torch
from torch import Tensor, nn

from ddqn_cli.agent.cells import CELLS, Cells
from ddqn_cli.agent.exploration import Choice
from ddqn_cli.agent.losses import huber
from ddqn_cli.agent.networks import Prediction, QNetwork
from ddqn_cli.agent.noise import to_device
from ddqn_cli.agent.parts import Part
from ddqn_cli.agent.policy import Decision
from ddqn_cli.agent.targets import Sample
from ddqn_cli.columns import Column, Use
from ddqn_cli.config.fields import interpolate
from ddqn_cli.config.settings import Settings
from ddqn_cli.types import Array, Columns, State, Transitions

_DISCOUNT = 0.95
_USUAL_BONUS = 0.2
_UNTRIED = 3.0  # the worth of an action that was never tried in a cell
_REPEATED = 0.1  # the cost of each time that this episode has already tried it there
_CURIOUS_SHARE = 0.5  # of the episodes
_LEAST_WEIGHT, _MOST_WEIGHT = 2, 300
_LOSS = 1
_RARE = 0.5
_IN_EPISODE = 2**14  # counters of each lane


class Curiosity(Part):
    columns = (Column("cell", Use.STATE, "<i8"), Column("is_new", Use.STATE, "?"))
    looks_one_step_on = is_pure = True

    def __init__(self, settings: Settings, online: QNetwork, target: QNetwork) -> None:
        super().__init__(settings, online, target)
        task, self._curve = online.task, settings.agent.curiosity
        self._cells = Cells(task, settings.env.view in ("screen", "planes"))
        self._head = nn.Linear(online.dense.shared_size, len(task.actions), device=online.device)
        nn.init.zeros_(self._head.weight)
        self._offsets = np.arange(len(task.actions))  # an action's counter follows its cell's
        self._device_offsets = torch.tensor(self._offsets, device=online.device)
        self._tries = torch.zeros(CELLS + len(task.actions), device=online.device)
        self._tries[: len(task.actions)] = 100  # as if the cell of the first steps were well known
        self._episodes = np.zeros((0, _IN_EPISODE), np.uint8)
        self._weights = np.zeros(0)  # of each lane's episode; NaN until it is drawn

    @classmethod
    def is_wanted(cls, settings: Settings) -> bool:
        return any(weight for _, weight in settings.agent.curiosity)

    def steer(self, choice: Choice) -> Choice:
        self._fit_lanes(len(choice.obs))
        if (is_due := np.isnan(self._weights)).any():
            is_curious, size = choice.rng.random((2, is_due.sum()))
            self._weights[is_due] = (
                (is_curious < _CURIOUS_SHARE)
                * _LEAST_WEIGHT
                * (_MOST_WEIGHT / _LEAST_WEIGHT) ** size
            )
        weights = self._weights * interpolate(self._curve, choice.frames)
        if not weights.any():
            return choice
        return dataclasses.replace(choice, _decide=lambda: self._curious(choice, weights))

    def _curious(self, choice: Choice, weights: Array) -> Decision:
        """The weights count in the usual gap between Q-values, so the rewards' unit is lost."""
        greedy, counters = choice.greedy, self._counters(choice.obs[..., -1])
        with torch.inference_mode():
            features, tried = (
                to_device(torch.from_numpy(x), self._tries.device)
                for x in (greedy.features, counters)
            )
            ahead = (self._head(features) + _untried(self._tries[tried])).cpu().numpy()
        ahead -= _REPEATED * np.take_along_axis(self._episodes, counters % _IN_EPISODE, axis=1)
        gaps = greedy.q - greedy.q.max(axis=1, keepdims=True)
        usual = -gaps[np.isfinite(gaps)].mean() or 1
        q = gaps / usual + weights[:, None] * ahead
        return greedy._replace(actions=self.online.task.best(q), q=q)

    def _counters(self, frames: Array) -> Array:
        return self._cells(frames)[:, None] + self._offsets

    def _fit_lanes(self, lanes: int) -> None:
        if lanes != len(self._weights):
            self._episodes = np.zeros((lanes, _IN_EPISODE), np.uint8)
            self._weights = np.full(lanes, np.nan)

    def on_store(self, transitions: Transitions) -> Columns:
        self._fit_lanes(lanes := len(transitions.frame))
        self._cells.watch(transitions.frame)
        counters, rows = self._counters(transitions.frame), np.arange(lanes)[:, None]
        is_new = ~self._episodes[rows, counters % _IN_EPISODE].any(axis=1)
        tried = counters[:, :1] + transitions.action.reshape(lanes, -1)
        here = rows, tried % _IN_EPISODE
        self._episodes[here] = np.minimum(self._episodes[here], 254) + 1
        index = to_device(torch.from_numpy(tried.ravel()), self._tries.device)
        self._tries.index_add_(0, index, torch.ones_like(index, dtype=torch.float32))
        return {"cell": counters[:, 0], "is_new": is_new}

    def end_episodes(self, ended: Array | bool) -> None:
        if np.shape(ended) in ((), self._weights.shape):
            ended = np.broadcast_to(np.asarray(ended, bool), self._weights.shape)
            self._episodes[ended], self._weights[ended] = 0, np.nan

    def _tries_of(self, batch: Sample) -> Tensor:
        counters = batch.columns["cell"].unsqueeze(1) + batch.action.unsqueeze(-1).flatten(1)
        return self._tries[counters].mean(dim=1).clamp(min=1)

    def transform(self, batch: Sample) -> Sample:
        """What has been tried least counts most. That does not depend on how it turned out."""
        rarity = self._tries_of(batch).pow(-_RARE)
        return dataclasses.replace(batch, weight=batch.weight * rarity / rarity.mean())

    def loss(self, batch: Sample, prediction: Prediction | None) -> Tensor:
        """A step earns 1/sqrt(visits) for a cell that is new to its episode.

        What lies ahead includes the next episode, or curiosity would shun every goal.
        """
        choices, after = self.online.choices, batch.columns
        with torch.no_grad():
            tries = self._tries[after["following_cell"].unsqueeze(1) + self._device_offsets]
            bonus = after["following_is_new"] * tries.sum(dim=1).clamp(min=1).rsqrt()
            bonus += 0.3 * self._tries_of(batch).rsqrt()
            bonus = _USUAL_BONUS * (bonus / (bonus.mean() + 1e-6)).clamp(max=20)
            ahead = self._head(self.target.features(after["following_obs"])) + _untried(tries)
            best = choices.best(ahead, after.get("following_mask"))
            wanted = bonus + _DISCOUNT * choices.take(ahead.unsqueeze(2), best).squeeze(1)
        features = (prediction or self.online.predict(batch.obs)).features
        taken = choices.take(self._head(features).unsqueeze(2), batch.action).squeeze(1)
        return _LOSS * (batch.weight * huber(taken, wanted)).mean()

    def weights(self) -> list[nn.Parameter]:
        return list(self._head.parameters())

    def state_dict(self) -> State:
        tried = self._tries.nonzero().squeeze(1)
        return {
            "head": self._head.state_dict(),
            "cells": self._cells.state_dict(),
            "tried": tried,
            "tries": self._tries[tried],
            "episodes": self._episodes,
            "weights": self._weights,
        }

    def load_state_dict(self, state: State) -> None:
        self._head.load_state_dict(state["head"])
        self._cells.load_state_dict(state["cells"])
        self._tries.zero_()[state["tried"]] = state["tries"].to(self._tries.device)
        self._episodes, self._weights = state["episodes"].copy(), state["weights"].copy()


def _untried(tries: Tensor) -> Tensor:
    return _UNTRIED / (1 + tries).square()
