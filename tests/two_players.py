"""Small PettingZoo games whose best play is known."""

import threading

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Nim(AECEnv):
    """Take 1 or 2 from a heap. Whoever takes the last wins, so a multiple of 3 is lost."""

    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self, heap=7, players=2, loser_gets=-1):
        self.first_heap, self.loser_gets = heap, loser_gets
        self.possible_agents = [f"player_{seat}" for seat in range(players)]

    def observation_space(self, agent):
        mask = spaces.Box(0, 1, (2,), np.int8)
        return spaces.Dict(observation=spaces.Discrete(self.first_heap + 1), action_mask=mask)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.heap = self.possible_agents[:], self.first_heap
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"observation": self.heap, "action_mask": np.array([1, self.heap > 1], np.int8)}

    def step(self, action):
        mover = self.agent_selection
        other = self.agents[1 - self.agents.index(mover)]
        self.heap -= action + 1
        assert self.heap >= 0
        if self.heap == 0:
            self.rewards = self.prizes(mover, other)
            self.terminations = dict.fromkeys(self.agents, True)
            self.infos = {agent: {"prize": prize} for agent, prize in self.rewards.items()}
        self.agent_selection = mover if self.goes_again(action) else other

    def prizes(self, mover, other):
        return {mover: 1, other: self.loser_gets}

    def goes_again(self, action):
        return False


class Again(Nim):
    """Taking 2 earns another turn, and whoever takes the last loses."""

    def prizes(self, mover, other):
        return {mover: -1, other: 1}

    def goes_again(self, action):
        return action == 1


class Unfair(Nim):
    """The first player wins by taking the last, or if the second takes it alone.

    The players see different numbers, none of which tells the seat.
    """

    def observe(self, agent):
        seen = super().observe(agent)
        return seen if agent == self.agent_selection else seen | {"observation": 0}

    def step(self, action):
        self.taken = action + 1
        super().step(action)

    def prizes(self, mover, other):
        first, second = self.agents
        prize = 1 if mover == first or self.taken == 1 else -1
        return {first: prize, second: -prize}


class Locked(Nim):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()  # which cannot be copied


class Lopsided(Nim):
    def action_space(self, agent):
        return spaces.Discrete(2 + self.possible_agents.index(agent))


def perfect_nim(obs):
    return int(obs["observation"] % 3 == 2)


def take_two(obs):
    return 1


def last_legal(obs, mask):
    return np.flatnonzero(mask)[-1]
