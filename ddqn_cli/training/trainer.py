"""The loop: act, step and learn, store, then log, evaluate and save."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import numpy as np

from ddqn_cli.agent.actor import Actor
from ddqn_cli.agent.heads import beyond_atoms
from ddqn_cli.agent.learner import Learner
from ddqn_cli.config.fields import Period
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import format_score
from ddqn_cli.envs.batch import Lanes
from ddqn_cli.errors import Abandoned, CodeError, Stopped, TaskError
from ddqn_cli.replay.buffer import ReplayBuffer
from ddqn_cli.runs.metrics import RECENT_GAMES
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.writer import RunWriter
from ddqn_cli.signals import StopRequest
from ddqn_cli.training.callbacks import Callbacks, Run
from ddqn_cli.training.evaluation import Evaluation
from ddqn_cli.training.schedules import epsilon_at, interpolate, lr_at, multiples, n_step_at
from ddqn_cli.training.state import Ledger, reason_to_finish
from ddqn_cli.training.updates import learn
from ddqn_cli.types import Episode, State


@dataclass
class Parts:
    """All that changes as a run goes on."""

    ledger: Ledger
    lanes: Lanes
    actor: Actor
    learner: Learner
    replay: ReplayBuffer
    callbacks: Callbacks

    def state_dict(self) -> State:
        return {
            "ledger": asdict(self.ledger),
            "lanes": self.lanes.state_dict(),
            "actor": self.actor.state_dict(),
            "learner": self.learner.state_dict(),
            "replay": self.replay.state_dict(),
            "callbacks": self.callbacks.state_dict(),
        }


# Plays the evaluation for a frame count, calling back on every step with the games finished.
Evaluator = Callable[[int, Callable[[int], None]], Evaluation]


class Trainer:
    def __init__(
        self,
        settings: Settings,
        parts: Parts,
        evaluator: Evaluator,
        writer: RunWriter,
        terminal: Terminal,
        stop: StopRequest,
    ) -> None:
        self._settings, self._parts, self._ledger = settings, parts, parts.ledger
        self._evaluator, self._writer = evaluator, writer
        self._terminal, self._stop = terminal, stop
        self._view = Run(writer.run, settings, parts.ledger, parts.learner.online)
        self._began = time.perf_counter() - parts.ledger.seconds
        self._warned_of_atoms = False

    def run(self) -> str:
        """Train to the end and return why it ended. A stop, or a user's error, saves first."""
        settings, ledger = self._settings, self._ledger
        with self._terminal.progress(settings.schedule.frames, "frames") as self._progress:
            self._parts.callbacks.on_start(self._view)
            try:
                self._settle()
                while not (reason := reason_to_finish(settings, ledger)):
                    self._stop.check()
                    self._advance()
                    self._settle()
                self._finish()
            except Abandoned:
                raise
            except (Stopped, TaskError):
                self.save(numbered=False)
                raise
            except CodeError:  # in the middle of a step, whose rest is lost
                self._writer.record.exact = False
                self.save(numbered=False)
                raise
        self._parts.callbacks.on_end(self._view)
        return reason

    def _advance(self) -> None:
        """One pass: a step on every lane, and the updates that those frames pay for."""
        settings, parts, ledger = self._settings, self._parts, self._ledger
        before, after = ledger.frames, ledger.frames + settings.frames_per_pass

        if ledger.pending_actions is None:
            epsilon = epsilon_at(settings.schedule, before)
            actions = parts.actor.act(parts.lanes.observations(), epsilon)
            parts.lanes.begin(actions)
            learn(settings, parts.learner, parts.replay, ledger, after)  # from earlier passes alone
            ledger.pending_actions = actions.tolist()
        with parts.lanes.undone_on_failure(), self._droppable():
            transitions, games = parts.lanes.step(np.array(ledger.pending_actions))
        parts.replay.add(transitions)
        parts.actor.end_episodes(transitions.last)

        ledger.frames, ledger.pending_actions = after, None
        self._tick()
        for game in games:
            self._log_game(game)
        parts.callbacks.on_step(self._view)
        if multiples(settings.log.every, before, after):
            self._log_metrics()
        ledger.owes_evaluation = self._is_due(settings.eval.every, len(games))
        ledger.owes_checkpoint = self._is_due(settings.checkpoint.every, len(games))
        self._show_progress()

    @contextmanager
    def _droppable(self) -> Iterator[None]:
        """Play that a second signal may cut off, which then is a stop like any other."""
        try:
            with self._stop.interruptible():
                yield
        except Abandoned as abandoned:
            raise Stopped(abandoned.signal) from None

    def _show_progress(self) -> None:
        recent = self._ledger.recent_scores
        score = f"score {format_score(sum(recent) / len(recent))}" if recent else ""
        self._progress.show(self._ledger.frames, score)
        if (target := self._parts.learner.target_beyond_atoms) and not self._warned_of_atoms:
            self._warned_of_atoms = True
            self._terminal.warn(beyond_atoms(self._settings.agent, target))

    def _is_due(self, period: Period, new_games: int) -> bool:
        now, gained = self._ledger.frames, self._settings.frames_per_pass
        if period.unit == "episodes":
            now, gained = self._ledger.episodes, new_games
        return bool(multiples(period.length, now - gained, now))

    def _settle(self) -> None:
        """Pay what is owed. An evaluation is still owed in the save before it, and after a stop."""
        if self._ledger.owes_checkpoint:
            self._ledger.owes_checkpoint = False
            self.save(numbered=True)
        if self._ledger.owes_evaluation:
            self._evaluate()

    def _finish(self) -> None:
        ledger = self._ledger
        ledger.owes_evaluation = bool(self._settings.eval.every.length) and (
            ledger.current_score is None
        )
        self.save(numbered=True)
        if ledger.owes_evaluation:
            self._evaluate()
            self.save(numbered=True)

    def _evaluate(self) -> None:
        ledger, learner = self._ledger, self._parts.learner

        def on_step(games: int) -> None:
            self._stop.check()
            self._progress.show(ledger.frames, f"evaluating: {games} done", paused=True)

        learner.check_finite()
        with self._droppable():
            result = self._evaluator(ledger.frames, on_step)
        ledger.owes_evaluation = False
        ledger.evaluation = {"frames": ledger.frames, "seconds": self._tick(), **result.summary()}
        self._writer.tables.add("evaluations", ledger.evaluation)
        self._writer.offer_best(learner.online.state_dict(), ledger.frames, result.mean)
        self._terminal.say(f"Evaluation at {ledger.frames:,} frames: {result}")
        self._parts.callbacks.on_evaluation(self._view, dict(ledger.evaluation))

    def save(self, numbered: bool) -> None:
        parts = self._parts
        parts.learner.check_finite()
        self._tick()
        record, ledger = self._writer.record, self._ledger
        record.updates, record.capped_episodes = ledger.updates, ledger.capped_episodes
        with self._stop.shielded():
            self._writer.save(ledger.frames, parts.state_dict(), parts.replay, numbered)

    def _log_game(self, game: Episode) -> None:
        ledger = self._ledger
        ledger.episodes += 1
        ledger.capped_episodes += game.capped
        ledger.recent_scores = [*ledger.recent_scores, game.score][-RECENT_GAMES:]
        row = {"frames": ledger.frames, "seconds": ledger.seconds, **game._asdict()}
        row["capped"] = int(game.capped)
        self._writer.tables.add("episodes", row)
        self._parts.callbacks.on_episode(self._view, row)

    def _log_metrics(self) -> None:
        settings, ledger = self._settings, self._ledger
        frames, seconds = ledger.frames, ledger.seconds
        row = {
            "frames": frames,
            "steps": frames // settings.env.frame_skip,
            "updates": ledger.updates,
            "episodes": ledger.episodes,
            "seconds": seconds,
            "frames_per_second": (frames - ledger.logged_frames)
            / (seconds - ledger.logged_seconds),
            "epsilon": epsilon_at(settings.schedule, frames),
            "lr": lr_at(settings.optim, frames),
            "gamma": interpolate(settings.agent.gamma, frames),
            "n_step": n_step_at(settings.agent, frames),
            "buffer_size": len(self._parts.replay),
            **self._parts.learner.take_figures(),
            **self._parts.callbacks.figures_at(self._view),
        }
        if ledger.recent_scores:
            row["score_mean"] = statistics.fmean(ledger.recent_scores)
        self._writer.tables.add("metrics", row)
        ledger.logged_frames, ledger.logged_seconds = frames, seconds

    def _tick(self) -> float:
        self._ledger.seconds = time.perf_counter() - self._began
        return self._ledger.seconds
