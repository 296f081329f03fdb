"""Saved weights playing the episodes that `ddqn evaluate` asks for."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from ddqn_cli.config.checks import check_same_view
from ddqn_cli.config.fields import interpolate
from ddqn_cli.config.options import EvaluateSettings
from ddqn_cli.config.secrets import redacted
from ddqn_cli.devices import idle_gpu_warning
from ddqn_cli.envs.batch import Lane
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.envs.published import human_normalized
from ddqn_cli.envs.video import Recorder, Show
from ddqn_cli.envs.window import Window
from ddqn_cli.games.board import Board
from ddqn_cli.logs.recording import check_recording, recorded
from ddqn_cli.runs.paired import PREFIX, Lead
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights
from ddqn_cli.seeding import RngStream, generator, seeded_globals
from ddqn_cli.signals import StopRequest
from ddqn_cli.training.baseline import Baseline, Compared, OnStep, open_baseline
from ddqn_cli.training.build import evaluation_lanes
from ddqn_cli.training.evaluation import EpisodeObserver, Evaluation, play
from ddqn_cli.training.networks import load_network
from ddqn_cli.training.own_code import check_code
from ddqn_cli.training.runtime import choose_runtime, configured, worker_count
from ddqn_cli.training.summary import protocol
from ddqn_cli.types import State


class WeightsEvaluator:
    """The episodes that were asked for, for any weights of the run that `weights` come from."""

    def __init__(self, weights: Weights, options: EvaluateSettings, terminal: Terminal) -> None:
        env = weights.eval_env.changed(options.env, "env")
        check_same_view(weights.env, env, "env")
        self.env, self._options, self._terminal = env.rewarded_like(weights.env), options, terminal
        self._epsilon = weights.eval_epsilon if options.epsilon is None else options.epsilon
        self._count = min(options.num_envs, options.episodes)
        # Beside a live run, more threads would take its cores.
        threads = 1 if options.follow and options.threads == "auto" else options.threads
        device = "cpu" if options.device == "auto" and weights.model.is_small else options.device
        self._runtime = choose_runtime(device, threads)
        self._workers = worker_count(env.workers if "workers" in options.env else 0, self._runtime)
        if warning := idle_gpu_warning(device, self._runtime.device):
            terminal.warn(warning)
        typed = [env.name] if "id" in options.env else []
        if "wrappers" in options.env:
            typed += [wrapper.path for wrapper in env.wrappers]
        self.code_changes = check_code(weights, env, options.trust, terminal, typed)
        self._task = task_spec(env)
        self.baseline: Baseline | None = None
        if options.baseline:
            self.baseline = open_baseline(options.baseline, "baseline", env, options.trust)
        if options.record:
            check_recording(Path(options.record), env, self._task)

    def __str__(self) -> str:
        rules = protocol(self.env, self._task)
        return f"Protocol: {rules}; epsilon {self._epsilon:g}, seed {self._options.seed}."

    @property
    def game(self) -> str:
        return self.env.name

    @property
    def protocol(self) -> State:
        chosen = {"num_envs": self._count, "epsilon": self._epsilon, "seed": self._options.seed}
        return redacted(self.env.model_dump(mode="json", exclude={"workers", "render"})) | chosen

    def summary(self, weights: Weights, result: Evaluation) -> State:
        figures = result.summary(weights.log_info)
        found: State = {
            "frames": weights.frames,
            "average_updates": weights.agent.average_updates,
            "scores": result.scores,
            "lengths": [episode.length for episode in result.episodes],
            "seeds": [seed % 2**31 if self.env.id else seed for seed in result.seeds],
            **{key: x for key, x in figures.items() if not key.startswith(PREFIX)},
            "human_normalized": human_normalized(self.env.published_game, result.mean),
        }
        if isinstance(result, Compared):
            found["baseline"] = {
                "name": self._options.baseline,
                **dict.fromkeys(("mean", *Lead._fields)),
                **{k.removeprefix(PREFIX): x for k, x in figures.items() if k.startswith(PREFIX)},
                "scores": [episode.score for episode in result.theirs],
            }
        return found

    def play(self, weights: Weights, stop: StopRequest) -> Evaluation:
        exactly = configured(self._runtime, deterministic=True)  # so that a seed repeats on a GPU
        with exactly, stop.interruptible():
            with self.counting("episodes", stop) as on_step:
                result = self._play(weights, on_step)
            if self.baseline:
                with self.counting("episodes of the baseline", stop) as on_step:
                    return self.baseline.beside(result, self._generator(), on_step)
            return result

    def _generator(self) -> np.random.Generator:
        return generator(self._options.seed, RngStream.EVALUATE_COMMAND)

    @contextmanager
    def counting(self, unit: str, stop: StopRequest) -> Iterator[OnStep]:
        with self._terminal.progress(self._options.episodes, unit) as progress:

            def on_step(episodes: int) -> None:
                stop.check()
                progress.show(episodes)

            yield on_step

    def _play(self, weights: Weights, on_step: OnStep) -> Evaluation:
        options, rng = self._options, self._generator()
        watched = bool(options.video or options.render)
        with seeded_globals(rng):
            network = load_network(weights, self._task, self._runtime.device)
            opened = evaluation_lanes(self.env, self._task, self._count, self._workers, watched)
            with (
                opened as (lanes, workers),
                self._watched(lanes[0]) as observer,
                recorded(lanes, options.record),
            ):
                return play(
                    network,
                    lanes,
                    rng,
                    epsilon=self._epsilon,
                    gamma=interpolate(weights.agent.gamma, weights.frames),
                    episodes=options.episodes,
                    on_step=on_step,
                    observer=observer,
                    workers=workers,
                )

    @contextmanager
    def _watched(self, lane: Lane | Board) -> Iterator[EpisodeObserver | None]:
        options, windows, recorder, show = self._options, [], None, None
        with ExitStack() as stack:
            if options.render:
                windows.append(stack.enter_context(closing(Window(self.game, paced=True))).on_frame)
            if options.video:
                recorder = stack.enter_context(closing(Recorder(Path(options.video))))
            if windows or recorder:
                show = Show(windows, recorder, self._task.actions if options.q_values else None)
                lane.watch(show.on_frame)
            yield show
