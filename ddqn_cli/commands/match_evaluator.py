"""`ddqn evaluate` for a two-player game: saved weights against opponents."""

from dataclasses import replace

from ddqn_cli import plugins
from ddqn_cli.commands.evaluator import WeightsEvaluator
from ddqn_cli.config.fields import interpolate
from ddqn_cli.config.opponents import is_rule
from ddqn_cli.config.options import EvaluateSettings
from ddqn_cli.errors import UsageError
from ddqn_cli.games.board import open_boards
from ddqn_cli.games.match import Match
from ddqn_cli.games.players import network_player
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights
from ddqn_cli.seeding import RngStream, generator, seeded_globals
from ddqn_cli.signals import StopRequest
from ddqn_cli.training.networks import load_network
from ddqn_cli.training.opponents import Opponents, Results
from ddqn_cli.training.runtime import configured
from ddqn_cli.types import State


def evaluator_for(
    weights: Weights, options: EvaluateSettings, terminal: Terminal
) -> WeightsEvaluator:
    if weights.env.self_play:
        return MatchEvaluator(weights, options, terminal)
    if options.opponent or options.opening is not None:
        raise UsageError(
            f"opponent and opening are for two-player games, and {weights.env.name} is none."
        )
    return WeightsEvaluator(weights, options, terminal)


class MatchEvaluator(WeightsEvaluator):
    """`episodes` counts the games against each opponent."""

    def __init__(self, weights: Weights, options: EvaluateSettings, terminal: Terminal) -> None:
        if options.baseline or options.record:
            raise UsageError(
                f"Baselines and records are for one player, and {weights.env.name} has two. Use "
                "`ddqn evaluate RUN opponent=...`."
            )
        super().__init__(weights, options, terminal)
        self._names = options.opponent or weights.eval_opponent
        self._opening = weights.eval_opening if options.opening is None else options.opening
        if not options.opponent:
            plugins.check_trusted(filter(is_rule, self._names), weights.path, options.trust)
        trusted = None if options.trust else ()
        self._opponents = Opponents(self._names, self.env, "opponent", trusted)

    def __str__(self) -> str:
        return f"{super().__str__()} Each game begins with {self._opening} random moves."

    @property
    def protocol(self) -> State:
        return super().protocol | {"opponent": list(self._names), "opening": self._opening}

    def play(self, weights: Weights, stop: StopRequest) -> Results:
        options, rng = self._options, generator(self._options.seed, RngStream.EVALUATE_COMMAND)
        with (
            configured(self._runtime, deterministic=True),
            seeded_globals(rng),
            stop.interruptible(),
            open_boards(self.env, self._count, bool(options.video or options.render)) as boards,
            self._watched(boards[0]) as observer,
            self._terminal.progress(options.episodes * len(self._names), "games") as progress,
        ):

            def on_step(games: int) -> None:
                stop.check()
                progress.show(games)

            gamma = interpolate(weights.agent.gamma, weights.frames)
            match = Match(options.episodes, self._opening, self._epsilon, gamma, on_step)
            if observer:
                match = replace(
                    match, on_first_choice=observer.on_choice, on_first_end=observer.on_episode_end
                )
            network = load_network(weights, self._task, self._runtime.device)
            player = network_player(network, weights.env, boards[0])
            return self._opponents.play(player, boards, match, rng)
