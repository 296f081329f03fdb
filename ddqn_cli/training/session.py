"""What `train` and `resume` share: seeing a built run through to its end, however it ends."""

import errno
import signal
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from ddqn_cli.devices import explain_failure
from ddqn_cli.errors import Abandoned, CodeError, DdqnError, DivergedError, Stopped
from ddqn_cli.runs.checkpoint import Checkpoint
from ddqn_cli.runs.directory import LOG_FILE, RunRecord
from ddqn_cli.runs.terminal import Terminal, resume_command
from ddqn_cli.runs.trackers import tracked
from ddqn_cli.runs.writer import RunWriter
from ddqn_cli.signals import StopRequest, stop_on_signals
from ddqn_cli.training import advice, loop, summary
from ddqn_cli.training.baseline import with_baseline
from ddqn_cli.training.build import make_evaluator
from ddqn_cli.training.diagnosis import diagnosis
from ddqn_cli.training.experiment import Experiment
from ddqn_cli.training.from_log import judged
from ddqn_cli.training.rating import rate
from ddqn_cli.training.run import Run


@dataclass(frozen=True)
class TrainResult:
    """A finished run."""

    folder: Path
    frames: int
    score: float | None  # the mean of the final evaluation, if there was one

    def __fspath__(self) -> str:
        return str(self.folder)


def run_training(
    run: Path,
    record: RunRecord,
    experiment: Experiment,
    start: Checkpoint | None,
    terminal: Terminal,
) -> TrainResult:
    """Train in the locked folder `run`, from `start` or from the beginning."""
    state, earlier_seconds = experiment.state, experiment.state.seconds
    with stop_on_signals() as stop:
        try:
            with closing(RunWriter(run, record, start, terminal.warn)) as writer:
                terminal.log_to(run / LOG_FILE)
                summary.opening(run, record, experiment, terminal)
                with tracked(run, record.settings.log.trackers, terminal.warn):
                    reason = _train(writer, experiment, start, terminal, stop)
        except Abandoned:
            terminal.info(f"Ended by a second signal. {_how_to_go_on(run, record)}")
            raise
        except Stopped as stopped:
            terminal.info(
                f"Stopped by {signal.Signals(stopped.signal).name} at {state.frames:,} frames, "
                f"and saved. To continue:\n  {resume_command(run, record.settings)}"
            )
            raise
        except (DivergedError, CodeError, SystemExit, OSError) as error:
            failure = DdqnError(_explain(error, run, record, state.frames))
            terminal.note_failure(failure)
            if type(error) is CodeError and isinstance(error.__cause__, Exception):
                # A caller may be waiting for it, as a search waits for its callback's pruning.
                terminal.error(_how_to_go_on(run, record))
                raise error.__cause__ from None
            raise failure from error
        except Exception as error:
            terminal.note_failure(error)
            if explanation := explain_failure(error):
                raise DdqnError(f"{explanation}\n{_how_to_go_on(run, record)}") from error
            raise
        advice.suggest_workers(
            record, experiment.source.seconds, state.seconds - earlier_seconds, terminal
        )
        summary.closing(record, state, reason, terminal)
        if warning := diagnosis(record, experiment, writer.best_score):
            terminal.warn(warning)
        terminal.info(summary.next_steps(run, record, reason))
        stop.check()  # a signal during the last save must still end a sweep
    return TrainResult(run, record.frames, record.score)


def _train(
    writer: RunWriter,
    experiment: Experiment,
    start: Checkpoint | None,
    terminal: Terminal,
    stop: StopRequest,
) -> str:
    """Run the loop, and record how it ended."""
    record, settings = writer.record, writer.record.settings
    with experiment.room_for_a_task() if settings.env.self_play else nullcontext():
        evaluator = with_baseline(make_evaluator(settings, record.runtime["workers"]), settings)
    if experiment.log and settings.data.only:
        evaluator = judged(evaluator, experiment.log, settings)
    run = Run(experiment, evaluator, writer, terminal, stop)
    branched = start is not None and start.run != writer.run
    warm = start is None and bool(settings.init.weights or settings.init.replay)
    if start is None and experiment.log and not settings.data.only:
        warm, experiment.state.evaluation_due = True, bool(settings.eval.every.length)
    try:
        if branched or warm:  # so that this folder no longer depends on the other
            run.save(numbered=False)
        with run.under_way():
            reason = loop.train(experiment.agent, experiment.source, run)
        if settings.env.self_play and settings.eval.every.length:
            with experiment.room_for_a_task():
                rate(writer.run, record, terminal, stop.check)
    except BaseException as error:
        with suppress(OSError):
            stopped = isinstance(error, KeyboardInterrupt)
            writer.set_status("stopped" if stopped else "failed", experiment.state.frames)
        raise
    record.reason, record.score = reason, experiment.state.current_score
    writer.set_status("finished", experiment.state.frames)
    return reason


def _kept(record: RunRecord) -> str:
    if record.checkpoint is None:
        return "There was no checkpoint yet."
    return f"The checkpoint at {record.checkpoint:,} frames is whole."


def _how_to_go_on(run: Path, record: RunRecord) -> str:
    return f"{_kept(record)} To continue:\n  {resume_command(run, record.settings)}"


def _explain(error: BaseException, run: Path, record: RunRecord, frames: int) -> str:
    kept = _kept(record)
    again = resume_command(run, record.settings)
    if isinstance(error, CodeError | SystemExit):
        cause = error if isinstance(error, CodeError) else f"Code of your own raised {error!r}."
        fixed = "" if record.updates else " A resume keeps its kwargs: to change one, start anew."
        return f"{cause}\nThe run stopped at {frames:,} frames.{fixed} {_how_to_go_on(run, record)}"
    if not isinstance(error, OSError):
        remedy = "Try a lower optim.lr, or optim.clip_norm=10."
        if own := record.settings.update_code:
            remedy = f"The update ran code of your own, so check {', '.join(own)} first."
        return (
            f"Training diverged at {frames:,} frames. {error} These weights were not saved. "
            f"{kept} {remedy}"
        )
    cause, remedy = f"A file could not be written ({error})", "Mend that"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cause, remedy = "The disk is full", "Free some space or move the folder"
    return f"{cause}, so the run stopped at {frames:,} frames. {kept} {remedy}, then:\n  {again}"
