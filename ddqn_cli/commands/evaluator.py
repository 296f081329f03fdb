"""Saved weights playing the games that `ddqn evaluate` asks for."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ddqn_cli.config.checks import check_same_view
from ddqn_cli.config.settings import EvaluateSettings
from ddqn_cli.envs.batch import Lane
from ddqn_cli.envs.video import Recorder
from ddqn_cli.envs.window import Window
from ddqn_cli.reports.baselines import human_normalized
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.signals import StopRequest
from ddqn_cli.training.build import Stream, generator, load_network, make_lanes
from ddqn_cli.training.code_hashes import vet_code
from ddqn_cli.training.evaluation import Evaluation, Spectator, play
from ddqn_cli.training.runtime import choose_runtime, configured
from ddqn_cli.training.schedules import interpolate
from ddqn_cli.training.summary import protocol
from ddqn_cli.types import State


class Match:
    """The games that were asked for, for any weights of the run that `weights` come from."""

    def __init__(self, weights: Weights, asked: EvaluateSettings, terminal: Terminal) -> None:
        env = weights.eval_env.changed(asked.env, "env")
        check_same_view(weights.env, env, "env")
        self._env, self._asked, self._terminal = env.rewarded_like(weights.env), asked, terminal
        self._epsilon = weights.eval_epsilon if asked.epsilon is None else asked.epsilon
        self._count = min(asked.num_envs, asked.episodes)
        # Beside a live run, more threads would take its cores.
        threads = 1 if asked.follow and asked.threads == "auto" else asked.threads
        self._runtime = choose_runtime(asked.device, threads)
        self.code_changes = vet_code(weights, env, asked.trust, terminal, "id" in asked.env)
        self._task = make_lanes(env, 1)[0].task

    def __str__(self) -> str:
        rules = protocol(self._env, self._task)
        return f"Protocol: {rules}; epsilon {self._epsilon:g}, seed {self._asked.seed}."

    @property
    def game(self) -> str:
        return self._env.name

    @property
    def protocol(self) -> State:
        chosen = {"num_envs": self._count, "epsilon": self._epsilon, "seed": self._asked.seed}
        return self._env.model_dump(exclude={"workers", "render"}) | chosen

    def figures(self, weights: Weights, result: Evaluation) -> State:
        return {
            "frames": weights.frames,
            "scores": result.scores,
            "lengths": [game.length for game in result.games],
            **result.summary(),
            "human_normalized": human_normalized(self._env.game, result.mean),
        }

    def play(self, weights: Weights, stop: StopRequest) -> Evaluation:
        asked = self._asked
        rng = generator(asked.seed, Stream.EVALUATE_COMMAND)
        with configured(self._runtime), seeded_globals(rng):
            network = load_network(weights, self._task, self._runtime.device)
            lanes = make_lanes(self._env, self._count, watched=bool(asked.video or asked.render))
            with (
                self._watched(lanes[0]) as spectator,
                self._terminal.progress(asked.episodes, "games") as progress,
            ):

                def on_step(games: int) -> None:
                    stop.check()
                    progress.show(games)

                return play(
                    *(network, lanes, rng),
                    epsilon=self._epsilon,
                    gamma=interpolate(weights.agent.gamma, weights.frames),
                    episodes=asked.episodes,
                    on_step=on_step,
                    spectator=spectator,
                )

    @contextmanager
    def _watched(self, lane: Lane) -> Iterator[Spectator | None]:
        asked, recorder = self._asked, None
        with ExitStack() as stack:
            if asked.render:
                lane.watch(stack.enter_context(closing(Window(self.game, paced=True))).on_frame)
            if asked.video:
                recorder = Recorder(
                    Path(asked.video), self._task.actions if asked.q_values else None
                )
                lane.watch(stack.enter_context(closing(recorder)).on_frame)
            yield recorder
