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
_MEAN_BONUS, _MOST_BONUS = 0.2, 4.0  # of a step
_LEVEL = 5  # how much more a rare level of one input counts than a rare cell
_UNTRIED = 0.5  # the worth of an action that was never tried in a cell
_REPEATED = 0.1  # the cost of each time that this episode has already tried it there
_CURIOUS_SHARE = 0.5  # of the episodes, once there has been a reward
_LEAST_WEIGHT, _MOST_WEIGHT = 2, 300
_IN_EPISODE = 2**14  # counters of each lane


class Curiosity(Part):
    columns = (
        Column("cell", Use.STATE, "<i8"),
        Column("level", Use.STATE, "<i8"),  # the rarest among its inputs
        Column("is_new", Use.STATE, "?"),  # the cell, in its episode
    )
    looks_one_step_on = is_pure = True

    def __init__(self, settings: Settings, online: QNetwork, target: QNetwork) -> None:
        super().__init__(settings, online, target)
        actions, self._curve = len(online.task.actions), settings.agent.curiosity
        self._cells = Cells(online.task, settings.env.view in ("screen", "planes"))
        self._head = nn.Linear(online.dense.shared_size, actions).to(online.device)
        nn.init.zeros_(self._head.weight)
        self._offsets = np.arange(actions)  # from a cell's number, to those of its counters
        self._tries = np.zeros(CELLS + actions, np.float32)
        self._visits = np.zeros(self._cells.levels, np.float32)
        self._tries[:actions], self._visits[0] = 100, 1e6  # what came before the cells is no news
        self._in_episode = np.zeros((0, _IN_EPISODE), np.uint8)  # each lane's tries
        self._weights = np.zeros(0)  # of each lane's episode; NaN until it is drawn
        self._lanes = np.arange(0)  # their numbers, as a column
        self._was_paid = False

    @classmethod
    def is_wanted(cls, settings: Settings) -> bool:
        return any(weight for _, weight in settings.agent.curiosity)

    def steer(self, choice: Choice) -> Choice:
        self._fit_lanes(len(choice.obs))
        if (is_due := np.isnan(self._weights)).any():
            chance, size = choice.rng.random((2, is_due.sum()))
            is_curious = chance < (_CURIOUS_SHARE if self._was_paid else 1)
            self._weights[is_due] = is_curious * _LEAST_WEIGHT ** (1 - size) * _MOST_WEIGHT**size
        weights = self._weights * interpolate(self._curve, choice.frames)
        if not weights.any():
            return choice
        return dataclasses.replace(choice, _decide=lambda: self._curious(choice, weights))

    def _curious(self, choice: Choice, weights: Array) -> Decision:
        """Q-values count in their usual gap to the best, so the rewards' unit does not matter."""
        greedy, counters = choice.greedy, self._counters(self._cells(choice.obs[..., -1])[0])
        with torch.inference_mode():
            features = to_device(torch.from_numpy(greedy.features), self.online.device)
            ahead = self._head(features).cpu().numpy() + _untried(self._tries[counters])
        ahead -= _REPEATED * self._in_episode[self._lanes, counters % _IN_EPISODE]
        gaps = greedy.q - greedy.q.max(axis=1, keepdims=True)
        q = gaps / (-gaps[np.isfinite(gaps)].mean() or 1) + weights[:, None] * ahead
        return greedy._replace(actions=self.online.task.best(q), q=q)

    def on_store(self, transitions: Transitions) -> Columns:
        self._fit_lanes(count := len(transitions.frame))
        self._was_paid |= bool(transitions.reward.any())
        self._cells.watch(transitions.frame)
        (cells, levels), lanes = self._cells(transitions.frame), self._lanes
        is_new = ~self._in_episode[lanes, self._counters(cells) % _IN_EPISODE].any(axis=1)
        tried = cells[:, None] + transitions.action.reshape(count, -1)
        here = lanes, tried % _IN_EPISODE
        self._in_episode[here] = np.minimum(self._in_episode[here], 254) + 1
        np.add.at(self._tries, tried, np.float32(1))
        np.add.at(self._visits, levels[is_new], np.float32(1))
        rarest = self._visits[levels].argmin(axis=1)
        return {"cell": cells, "level": levels[lanes[:, 0], rarest], "is_new": is_new}

    def on_sample(self, columns: Columns) -> Columns:
        """The bonus for coming to a cell that is new to the episode, by today's counts."""
        cell, level, is_new = (columns[f"following_{each.name}"] for each in self.columns)
        tries = self._tries[self._counters(cell)]
        rarity = _rarity(tries.sum(axis=1)) + _LEVEL * _rarity(self._visits[level])
        bonus = is_new * (rarity + _untried(tries.min(axis=1)))
        return {"bonus": np.minimum(bonus * (_MEAN_BONUS / (bonus.mean() + 1e-6)), _MOST_BONUS)}

    def end_episodes(self, ended: Array | bool) -> None:
        if np.any(ended) and np.shape(ended) in ((), self._weights.shape):
            ended = np.broadcast_to(np.asarray(ended, bool), self._weights.shape)
            self._in_episode[ended], self._weights[ended] = 0, np.nan

    def loss(self, batch: Sample, prediction: Prediction | None) -> Tensor:
        """What lies ahead includes the next episode, or curiosity would shun every goal."""
        choices = self.online.choices
        with torch.no_grad():
            ahead = self._head(self.target.features(batch.columns["following_obs"]))
            best = choices.best(ahead, batch.columns.get("following_mask"))
            wanted = batch.columns["bonus"] + _DISCOUNT * choices.take(ahead[..., None], best)[:, 0]
        features = (prediction or self.online.predict(batch.obs)).features
        taken = choices.take(self._head(features)[..., None], batch.action).squeeze(1)
        return (batch.weight * huber(taken, wanted)).mean()

    def _counters(self, cells: Array) -> Array:
        return cells[:, None] + self._offsets

    def _fit_lanes(self, lanes: int) -> None:
        if lanes != len(self._weights):
            self._in_episode = np.zeros((lanes, _IN_EPISODE), np.uint8)
            self._weights, self._lanes = np.full(lanes, np.nan), np.arange(lanes)[:, None]

    def weights(self) -> list[nn.Parameter]:
        return list(self._head.parameters())

    def state_dict(self) -> State:
        return {
            "head": self._head.state_dict(),
            "cells": self._cells.state_dict(),
            "tries": _sparse(self._tries),
            "visits": _sparse(self._visits),
            "in_episode": _sparse(self._in_episode),
            "weights": self._weights,
            "was_paid": self._was_paid,
        }

    def load_state_dict(self, state: State) -> None:
        self._head.load_state_dict(state["head"])
        self._cells.load_state_dict(state["cells"])
        self._fit_lanes(len(state["weights"]))
        self._weights[:], self._was_paid = state["weights"], state["was_paid"]
        np.put(self._in_episode, *state["in_episode"])
        np.put(self._tries, *state["tries"])
        np.put(self._visits, *state["visits"])


def _rarity(count: Array) -> Array:
    return 1 / np.sqrt(np.maximum(count, 1))


def _untried(tries: Array) -> Array:
    return _UNTRIED / np.square(1 + tries)


def _sparse(counts: Array) -> tuple[Array, Array]:
    return (places := np.flatnonzero(counts)), counts.take(places)
