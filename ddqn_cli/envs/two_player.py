"""A turn-based PettingZoo game as a Gymnasium task, seen by whichever player is to move."""

import copy
import math
import sys
from collections.abc import Iterator
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.actions import mask_in
from ddqn_cli.errors import TaskError, UsageError

SEAT = "seat"
_LEGALITY_CHECKS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper")
_ONE_AGENT = "To train one player, make the others part of a gymnasium.Env."


def is_pettingzoo(env: object) -> bool:
    library = sys.modules.get("pettingzoo")
    return library is not None and isinstance(env, library.AECEnv | library.ParallelEnv)


class Game(gymnasium.Env[Any, Any]):
    """A step's reward is that of the player who made it. Seats count from 0."""

    def __init__(self, aec: Any, settings: EnvSettings) -> None:
        _check_rules(aec, settings)
        # With a mask they have nothing to find, and they take longer than many a game's move.
        while settings.action_mask and _only_checks(aec):
            aec = aec.env
        self.aec, self._settings = aec, settings
        self._players = list(aec.possible_agents)
        self.metadata = getattr(aec, "metadata", {})
        self.render_mode = getattr(aec, "render_mode", None)
        self.action_space = aec.action_space(self._players[0])
        self.observation_space = self.own_space = aec.observation_space(self._players[0])
        if settings.show_seat:
            entries = _as_entries(getattr(self.own_space, "spaces", None), self.own_space)
            self.observation_space = spaces.Dict(entries | {SEAT: spaces.Discrete(2)})
        self.mover, self.turn = 0, 1  # `turn` is -1 if the last move passed the turn
        self.returns = (0.0, 0.0)  # by seat
        self.terminated = self.truncated = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.aec.reset(seed=seed, options=options)
        self.mover, self.turn = self._players.index(self.aec.agent_selection), 1
        self.returns, self.terminated, self.truncated = (0.0, 0.0), False, False
        return self._observation(), self.info_of(self.mover)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = self.play(action)
        obs = None if self.terminated else self._observation()
        return obs, reward, self.terminated, self.truncated, self.info_of(self.mover)

    def play(self, action: int) -> float:
        """A step without its observation."""
        aec, mover = self.aec, self.mover
        if hasattr(aec.unwrapped, "game_state") and hasattr(aec.unwrapped, "game_length"):
            aec.unwrapped.game_length = 0  # Shimmy counts dice as moves, and would end play early
        aec.step(action)
        first, second = (float(aec.rewards.get(player, 0)) for player in self._players)
        if not math.isclose(first, -second, rel_tol=1e-5, abs_tol=1e-9):
            raise TaskError(
                f"{self._settings.name} gave the rewards {first:g} and {second:g} for one move, "
                "and self-play needs their sum to be 0. Give each player the negative of the "
                "other's reward, and mask any illegal moves."
            )
        self.returns = (self.returns[0] + first, self.returns[1] + second)
        self.terminated = any(aec.terminations.values()) or not aec.agents
        self.truncated = any(aec.truncations.values())
        if not self.terminated:
            self.mover = self._players.index(aec.agent_selection)
        self.turn = 1 if self.mover == mover else -1
        return (first, second)[mover]

    def seen_by(self, seat: int) -> Any:
        """The game's own observation."""
        return self.aec.observe(self._players[seat])

    def _observation(self) -> Any:
        obs = self.seen_by(self.mover)
        return _as_entries(obs, obs) | {SEAT: self.mover} if self._settings.show_seat else obs

    def info_of(self, seat: int) -> dict[str, Any]:
        return self.aec.infos.get(self._players[seat], {})

    def legal_moves(self) -> list[int]:
        space: Any = self.action_space
        mask = None
        if self._settings.action_mask:
            mask = mask_in(
                self._settings.mask_key, self.seen_by(self.mover), self.info_of(self.mover)
            )
        numbers = np.arange(space.n) if mask is None or not np.any(mask) else np.flatnonzero(mask)
        return (numbers + space.start).tolist()

    def copy(self) -> Self:
        """The same position, to be played on apart from this one."""
        layers = list(_layers(self.aec))
        # A plain copy of an `EzPickle` is a new game, so its attributes are copied instead.
        blanks = [(x, object.__new__(type(x))) for x in layers if isinstance(x, EzPickle)]
        memo: dict[int, Any] = {id(layer): blank for layer, blank in blanks}
        memo |= {id(x): x for x in vars(layers[-1]).values() if _is_fixed(x)}
        for layer, blank in blanks:
            vars(blank).update(copy.deepcopy(vars(layer), memo))
        other = copy.copy(self)
        other.aec = copy.deepcopy(self.aec, memo)
        return other

    def render(self) -> Any:
        return self.aec.render()

    def close(self) -> None:
        self.aec.close()


def _as_entries(entries: Any, whole: Any) -> dict[str, Any]:
    return dict(entries) if isinstance(entries, dict) else {"observation": whole}


def _only_checks(aec: Any) -> bool:
    return type(aec).__module__.startswith("pettingzoo.") and type(aec).__name__ in _LEGALITY_CHECKS


def _layers(aec: Any) -> Iterator[Any]:
    yield aec
    if is_pettingzoo(inner := vars(aec).get("env")):
        yield from _layers(inner)


def _is_fixed(value: Any) -> bool:
    """Spaces, OpenSpiel's rules and what pygame draws on, which are slow or impossible to copy."""
    first = next(iter(value.values()), None) if type(value) is dict else value
    kinds = {f"{kind.__module__}.{kind.__name__}" for kind in type(value).__mro__}
    is_rules = bool(kinds & {"pyspiel.Game", "pyspiel.GameType"})
    is_drawing = type(value).__module__.startswith("pygame")
    return isinstance(first, spaces.Space) or is_rules or is_drawing


def _check_rules(aec: Any, settings: EnvSettings) -> None:
    name, players = settings.name, aec.possible_agents
    if not settings.self_play:
        raise UsageError(f"{name} is a PettingZoo game. Train a new run with env.self_play=auto.")
    if len(players) != 2:
        raise UsageError(
            f"Self-play is for two players, and {name} has {len(players)}. {_ONE_AGENT}"
        )
    dynamics = getattr(getattr(aec.unwrapped, "game_type", None), "dynamics", "")  # OpenSpiel's
    is_parallel = isinstance(aec, sys.modules["pettingzoo"].ParallelEnv)
    if is_parallel or "SIMULTANEOUS" in str(dynamics):
        raise UsageError(
            f"In {name} both players move at once, and self-play needs turns. {_ONE_AGENT}"
        )
    if getattr(aec, "metadata", {}).get("is_parallelizable"):
        raise UsageError(
            f"In {name} both players move at once, to judge by is_parallelizable in its metadata, "
            f"and self-play needs turns. If they do take turns, set that to False. {_ONE_AGENT}"
        )
    for kind in ("observation_space", "action_space"):
        first, second = map(getattr(aec, kind), players)
        if first != second:
            raise UsageError(
                f"One network plays both seats of {name}, but their {kind}s differ: {first} and "
                f"{second}. Pad the smaller to the size of the larger."
            )
    if not isinstance(actions := aec.action_space(players[0]), spaces.Discrete):
        raise UsageError(
            f"{name} has the actions {actions}, and self-play needs a Discrete. Number the moves."
        )
