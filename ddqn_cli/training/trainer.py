"""The loop: act, step and learn, store, then log, save and evaluate."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from ddqn_cli import plugins
from ddqn_cli.agent.heads import beyond_atoms
from ddqn_cli.agent.networks import QNetwork
from ddqn_cli.config.fields import Period
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import format_score
from ddqn_cli.errors import Abandoned, CodeError, Stopped, TaskError
from ddqn_cli.runs.baselines import describe_baselines
from ddqn_cli.runs.metrics import RECENT_EPISODES
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.writer import RunWriter
from ddqn_cli.signals import StopRequest
from ddqn_cli.training import advice
from ddqn_cli.training.callbacks import RunContext
from ddqn_cli.training.evaluation import Evaluation
from ddqn_cli.training.parts import Parts
from ddqn_cli.training.schedules import epsilon_at, interpolate, lr_at, multiples, n_step_at
from ddqn_cli.training.state import stop_reason
from ddqn_cli.training.updates import updating
from ddqn_cli.types import Array, Episode

# Plays a network's evaluation for a frame count, calling back each step with the episodes finished.
Evaluator = Callable[[QNetwork, int, Callable[[int], None]], Evaluation]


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
        self.settings, self.parts, self.state = settings, parts, parts.state
        self._evaluator, self._writer = evaluator, writer
        self._terminal, self.stop = terminal, stop
        self.context = RunContext(writer.run, settings, parts.state, parts.learner)
        self._began = time.perf_counter() - parts.state.seconds
        self._baselines = describe_baselines(writer.record.baselines)
        self._warned_of_atoms = False

    def run(self) -> str:
        """Train to the end and return why it ended. A stop, or a user's error, saves first."""
        settings, state = self.settings, self.state
        with self._terminal.progress(settings.schedule.frames, "frames") as self._progress:
            self.parts.callbacks.on_start(self.context)
            try:
                self._save_and_evaluate()
                while not (reason := stop_reason(settings, state)):
                    self.stop.check()
                    self.step()
                    self._save_and_evaluate()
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
        self.parts.callbacks.on_end(self.context)
        return reason

    def step(self) -> None:
        """Step every environment once, and run the updates that fall in those frames."""
        settings, parts, state = self.settings, self.parts, self.state
        end = state.frames + settings.frames_per_step

        if parts.callbacks:
            parts.learner.side.is_paused = parts.learner.online.has_hooks
        with parts.envs.undone_on_failure(), ExitStack() as stack:
            if state.pending_actions is None:
                acting = parts.learner.side.start(self._act)
                # Updates sample only what earlier steps stored, so play can go on meanwhile.
                stack.enter_context(updating(settings, parts.learner, parts.replay, state, end))
                state.pending_actions = acting.result().tolist()
            with self._droppable():
                transitions, episodes = parts.envs.step_wait(np.array(state.pending_actions))
        parts.replay.add(transitions._replace(explored=parts.actor.explored))
        parts.actor.end_episodes(transitions.last)

        state.frames, state.pending_actions = end, None
        self._update_clock()
        for episode in episodes:
            self._log_episode(episode)
        parts.callbacks.on_step(self.context)
        if self._is_due(Period(settings.log.every, "frames"), len(episodes)):
            self._log_metrics()
        state.evaluation_due = self._is_due(settings.eval.every, len(episodes))
        state.checkpoint_due = self._is_due(settings.checkpoint.every, len(episodes))
        self._show_progress()

    def _act(self) -> Array:
        envs, frames = self.parts.envs, self.state.frames
        epsilon = epsilon_at(self.settings.schedule, frames)
        actions = self.parts.actor.act(envs.observations(), epsilon, envs.masks(), frames)
        envs.step_async(actions)
        return actions

    @contextmanager
    def _droppable(self) -> Iterator[None]:
        """Play that a second signal may cut off, which then is a stop like any other."""
        try:
            with self.stop.interruptible():
                yield
        except Abandoned as abandoned:
            raise Stopped(abandoned.signal) from None

    def _show_progress(self) -> None:
        recent = self.state.recent_scores
        score = f"score {format_score(sum(recent) / len(recent))}" if recent else ""
        if score and self._baselines:
            score += f" ({self._baselines})"
        self._progress.show(self.state.frames, score)
        if (target := self.parts.learner.target_beyond_atoms) and not self._warned_of_atoms:
            self._warned_of_atoms = True
            self._terminal.warn(beyond_atoms(self.settings.agent, target))

    def _is_due(self, period: Period, new_episodes: int) -> bool:
        now, gained = self.state.frames, self.settings.frames_per_step
        if period.unit == "episodes":
            now, gained = self.state.episodes, new_episodes
        return bool(multiples(period.length, now - gained, now))

    def _save_and_evaluate(self) -> None:
        """Whichever is due. In the save, and after a stop, the evaluation is still due."""
        if self.state.checkpoint_due:
            self.state.checkpoint_due = False
            self.save(numbered=True)
        if self.state.evaluation_due:
            self._evaluate()

    def _finish(self) -> None:
        state = self.state
        state.evaluation_due = bool(self.settings.eval.every.length) and (
            state.current_score is None
        )
        self.save(numbered=True)
        if state.evaluation_due:
            self._evaluate()
            self.save(numbered=True)

    def _evaluate(self) -> None:
        state, learner = self.state, self.parts.learner

        def on_step(episodes: int) -> None:
            self.stop.check()
            self._progress.show(state.frames, f"evaluating: {episodes} done", paused=True)

        learner.check_finite()
        network = learner.policy_network()
        with self.parts.room_for_a_task(self.settings.env), self._droppable():
            result = self._evaluator(network, state.frames, on_step)
        state.evaluation_due = False
        state.evaluation = {
            "frames": state.frames,
            "seconds": self._update_clock(),
            **result.summary(self.settings.log.info),
        }
        self._writer.tables.add("evaluations", state.evaluation)
        self._writer.offer_best(network.state_dict(), state.frames, result.mean)
        self._terminal.info(f"Evaluation at {state.frames:,} frames: {result}")
        self.parts.callbacks.on_evaluation(self.context, dict(state.evaluation))

    def save(self, numbered: bool) -> None:
        parts = self.parts
        parts.learner.side.wait()  # an error may have left a step in the middle
        parts.learner.check_finite()
        self._update_clock()
        record, state = self._writer.record, self.state
        record.updates, record.capped_episodes = state.updates, state.capped_episodes
        with self.stop.shielded():
            self._writer.save(state.frames, parts.state_dict(), parts.replay, numbered)

    def _log_episode(self, episode: Episode) -> None:
        state = self.state
        state.episodes += 1
        state.capped_episodes += episode.capped
        state.recent_scores = [*state.recent_scores, episode.score][-RECENT_EPISODES:]
        row = {
            "frames": state.frames,
            "seconds": state.seconds,
            "score": episode.score,
            "clipped_return": episode.clipped_return,
            "length": episode.length,
            "capped": int(episode.capped),
            **({} if episode.success is None else {"success": int(episode.success)}),
            **episode.logged(self.settings.log.info),
        }
        if state.episodes == 1:
            advice.on_logged_info(self.settings, episode, self._terminal)
        self._writer.tables.add("episodes", row)
        self.parts.callbacks.on_episode(self.context, row)

    def _log_metrics(self) -> None:
        settings, state = self.settings, self.state
        frames, seconds = state.frames, state.seconds
        row = {
            "frames": frames,
            "steps": frames // settings.env.frame_skip,
            "updates": state.updates,
            "episodes": state.episodes,
            "seconds": seconds,
            "frames_per_second": (frames - state.logged_frames) / (seconds - state.logged_seconds),
            "epsilon": epsilon_at(settings.schedule, frames),
            "lr": lr_at(settings.optim, frames),
            "gamma": interpolate(settings.agent.gamma, frames),
            "n_step": n_step_at(settings.agent, frames),
            "buffer_size": len(self.parts.replay),
            **self.parts.learner.pop_metrics(),
            **plugins.metrics_of(self.parts.actor.rule, "explore."),
            **plugins.metrics_of(self.parts.replay.sampler, "buffer."),
            **self.parts.callbacks.metrics(self.context),
        }
        if state.recent_scores:
            row["score_mean"] = statistics.fmean(state.recent_scores)
        self._writer.tables.add("metrics", row)
        state.logged_frames, state.logged_seconds = frames, seconds
        self.parts.callbacks.on_metrics(self.context, row)

    def _update_clock(self) -> float:
        self.state.seconds = time.perf_counter() - self._began
        return self.state.seconds
