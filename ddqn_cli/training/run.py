"""What a run does between steps: it logs, calls back, saves, evaluates, and heeds a stop."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ddqn_cli.config.fields import Period
from ddqn_cli.config.units import format_score
from ddqn_cli.errors import Abandoned, CodeError, Stopped, TaskError
from ddqn_cli.runs.baselines import describe_baselines
from ddqn_cli.runs.metrics import RECENT_EPISODES
from ddqn_cli.runs.paired import brief_standing
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.writer import RunWriter
from ddqn_cli.signals import StopRequest
from ddqn_cli.training import advice
from ddqn_cli.training.callbacks import RunContext
from ddqn_cli.training.evaluation import Evaluator
from ddqn_cli.training.experiment import Experiment
from ddqn_cli.training.schedules import multiples
from ddqn_cli.training.state import stop_reason
from ddqn_cli.types import Episode


class Run:
    def __init__(
        self,
        experiment: Experiment,
        evaluator: Evaluator,
        writer: RunWriter,
        terminal: Terminal,
        stop: StopRequest,
    ) -> None:
        self.settings, self.state = writer.record.settings, experiment.state
        self._experiment, self._agent = experiment, experiment.agent
        self._callbacks, self._evaluator, self._writer = experiment.callbacks, evaluator, writer
        self._terminal, self.stop = terminal, stop
        self._context = RunContext(writer.run, self.settings, self.state, self._agent.engine)
        self._began = time.perf_counter() - self.state.seconds
        self._baselines = describe_baselines(writer.record.baselines)
        experiment.source.droppable = self._droppable

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """Around the loop. A stop, or an error in the user's code, saves the run as it leaves."""
        with self._terminal.progress(self.settings.schedule.frames, "frames") as self._progress:
            self._callbacks.emit("on_start", self._context)
            try:
                self._save_and_evaluate()
                yield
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
        self._callbacks.emit("on_end", self._context)

    def stop_reason(self) -> str | None:
        """The key whose limit has been reached, if any. A signal raises `Stopped`."""
        if not (reason := stop_reason(self.settings, self.state)):
            self.stop.check()
        return reason

    def after_step(self, episodes: Sequence[Episode]) -> None:
        settings, state = self.settings, self.state
        self._update_clock()
        for episode in episodes:
            self._log_episode(episode)
        self._callbacks.emit("on_step", self._context)
        if self._is_due(Period(settings.log.every, "frames"), len(episodes)):
            self._log_metrics()
        state.evaluation_due = self._is_due(settings.eval.every, len(episodes))
        state.checkpoint_due = self._is_due(settings.checkpoint.every, len(episodes))
        self._show_progress(self._recent_score())
        self._save_and_evaluate()

    @contextmanager
    def _droppable(self) -> Iterator[None]:
        """Play that a second signal may cut off, which then is a stop like any other."""
        try:
            with self.stop.interruptible():
                yield
        except Abandoned as abandoned:
            raise Stopped(abandoned.signal) from None

    def _recent_score(self) -> str:
        if not (recent := self.state.recent_scores):
            return ""
        score = f"score {format_score(sum(recent) / len(recent))}"
        score += f" ({self._baselines})" if self._baselines else ""
        return score + brief_standing(self.state.evaluation)

    def _show_progress(self, remark: str, paused: bool = False) -> None:
        frames, learns = self.state.frames, bool(self.settings.schedule.update_every)
        self._progress.show(frames, remark, paused, learns and frames <= self.state.learning_starts)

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
        state, engine = self.state, self._agent.engine

        def on_step(episodes: int) -> None:
            self.stop.check()
            self._show_progress(f"evaluating: {episodes} done", paused=True)

        engine.check_finite()
        network = engine.policy_network()
        with self._experiment.room_for_a_task(), self._droppable():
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
        self._callbacks.emit("on_evaluation", self._context, dict(state.evaluation))

    def save(self, numbered: bool) -> None:
        self._agent.settle()  # an error may have left a step in the middle
        self._agent.engine.check_finite()
        self._update_clock()
        record, state = self._writer.record, self.state
        record.updates, record.capped_episodes = state.updates, state.capped_episodes
        with self.stop.shielded():
            self._writer.save(
                state.frames, self._experiment.state_dict(), self._agent.replay, numbered
            )

    def _log_episode(self, episode: Episode) -> None:
        state = self.state
        state.episodes += 1
        state.capped_episodes += episode.capped
        if not self.settings.env.self_play:  # whose score says nothing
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
        self._callbacks.emit("on_episode", self._context, row)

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
            **self._agent.pop_metrics(),
            **self._callbacks.metrics(self._context),
        }
        if state.recent_scores:
            row["score_mean"] = statistics.fmean(state.recent_scores)
        self._writer.tables.add("metrics", row)
        state.logged_frames, state.logged_seconds = frames, seconds
        self._callbacks.emit("on_metrics", self._context, row)

    def _update_clock(self) -> float:
        self.state.seconds = time.perf_counter() - self._began
        return self.state.seconds
