"""A game's evaluations: matches against fixed opponents, in place of whole episodes alone."""

import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ddqn_cli import plugins
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.fields import interpolate
from ddqn_cli.config.opponents import RANDOM, SEARCH, is_rule
from ddqn_cli.config.settings import EnvSettings, Settings
from ddqn_cli.envs.adapter import SpaceAdapter
from ddqn_cli.envs.self_play import survey
from ddqn_cli.errors import UsageError
from ddqn_cli.games import players
from ddqn_cli.games.board import Board, open_boards
from ddqn_cli.games.match import Match, Outcome
from ddqn_cli.games.players import Player
from ddqn_cli.games.tally import Tally, columns_against
from ddqn_cli.runs.recovery import find_weights
from ddqn_cli.runs.weights import code_of
from ddqn_cli.training.evaluation import Evaluation
from ddqn_cli.training.networks import load_network


@dataclass(frozen=True)
class Results(Evaluation):
    """Its episodes are the games against all opponents."""

    against: Mapping[str, Sequence[Outcome]] = field(kw_only=True)

    @classmethod
    def of(cls, against: Mapping[str, Sequence[Outcome]]) -> "Results":
        games = [game for each in against.values() for game in each]
        estimate = statistics.fmean([x for game in games for x in game.estimates] or [0])
        collected = statistics.fmean([x for game in games for x in game.returns] or [0])
        episodes, seeds = [game.episode for game in games], [game.seed for game in games]
        return cls(episodes, estimate, collected, 0.0, seeds, against=against)

    def summary(self, info: Sequence[str] = ()) -> dict[str, float]:
        summary = super().summary(info) | Tally.of(self.scores)._asdict()
        for name, games in self.against.items():
            first, second = (
                [game.episode.score for game in games if game.moved_first is side]
                for side in (True, False)
            )
            summary |= columns_against(name, first, second)
        return summary


class Opponents:
    """The players that `names`, given under `key`, stand for. A run among them is read once."""

    def __init__(
        self,
        names: Sequence[str],
        env: EnvSettings,
        key: str,
        trusted: Collection[str] | None = (),
    ) -> None:
        """`trusted` are the import paths that another run's network may name, or None for any."""
        self._env, self._key, self._trusted = env, key, trusted
        self._players = {name: self._player(name) for name in names}

    def _player(self, name: str) -> Player:
        if name == RANDOM:
            return players.random_player
        if is_rule(name):
            return players.rule_player(name, self._key)
        if not name.startswith(SEARCH):
            return self._saved_player(Path(name))
        if not survey(self._env).can_be_copied:
            raise UsageError(
                f"{self._key}={name} plays on copies of the game, and copy.deepcopy does not give "
                f"one of {self._env.name}. Choose random, a rule or a run."
            )
        return players.search_player(int(name.removeprefix(SEARCH)), self._env.name)

    def _saved_player(self, path: Path) -> Player:
        if not path.exists():
            raise UsageError(
                f"{self._key}={path}: there is no such run. An opponent is random, search:DEPTH, "
                "module:function, or the path of a run or of its weights. List several as [a,b]."
            )
        weights = find_weights(path)
        if not weights.env.self_play:
            raise UsageError(
                f"{self._key}={path} has learned {weights.env.name}, which is no game."
            )
        if self._trusted is not None:
            asked = [each for each in code_of(weights.model) if each not in self._trusted]
            plugins.check_trusted(asked, path, trust=False)
        with open_boards(self._env, 1) as (board,):
            spaces = board.env.observation_space, board.env.action_space
            network = load_network(weights, SpaceAdapter.of(*spaces, weights.env).task, "cpu")
            return players.network_player(network, weights.env, board)

    def play(
        self, player: Player, boards: Sequence[Board], match: Match, rng: np.random.Generator
    ) -> Results:
        """Every opponent meets the same openings. The match's first game is the first one's."""
        seed, against = rng.integers(2**63), dict[str, list[Outcome]]()
        for index, (name, opponent) in enumerate(self._players.items()):
            each = match.following(index * match.games) if index else match
            against[name] = each.play(player, opponent, boards, np.random.default_rng(seed))
        return Results.of(against)


class RunOpponents(Opponents):
    """Those of a run's own evaluations."""

    def __init__(self, settings: Settings) -> None:
        names, self._settings = settings.eval.opponent, settings
        super().__init__(names, settings.eval_env, "eval.opponent", code_of(settings.model))

    def evaluate(
        self,
        network: QNetwork | None,
        frames: int,
        rng: np.random.Generator,
        on_step: Callable[[int], None],
    ) -> Results:
        """Without a network, random play takes the agent's seat."""
        settings, plan = self._settings, self._settings.eval
        gamma = interpolate(settings.agent.gamma, frames)
        match = Match(plan.episodes, plan.opening, plan.epsilon, gamma, on_step)
        with open_boards(self._env, min(plan.num_envs, plan.episodes)) as boards:
            player = players.random_player
            if network is not None:
                player = players.network_player(network, settings.env, boards[0])
            return self.play(player, boards, match, rng)
