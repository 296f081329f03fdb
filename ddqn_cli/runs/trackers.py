"""Sends a run's settings and metrics to Weights & Biases or MLflow.

Each tracker has a process of its own, this module, which reads the run's files. So a library that
fails, hangs or draws random numbers cannot touch the run. The process ends when its input closes.
"""

import csv
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ddqn_cli.config.fields import flatten
from ddqn_cli.signals import when_input_closes

Row = dict[str, float]  # by `table/column`
_TABLES = ("metrics", "evaluations")
_POLL_SECONDS, _SECONDS_TO_END = 5, 60
# Neither library reports on its own use, unless the user asks for that.
_QUIET = {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}


@contextmanager
def tracked(run: Path, names: Sequence[str], warn: Callable[[str], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for name in dict.fromkeys(names):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, name, str(run.absolute())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=_QUIET | os.environ | {"PYTHONUTF8": "1"},
                encoding="utf-8",
                start_new_session=True,  # Ctrl-C is for the run, which then closes the input
            )
            stack.enter_context(_supervised(process, name, warn))
        yield


@contextmanager
def _supervised(
    process: "subprocess.Popen[str]", name: str, warn: Callable[[str], None]
) -> Iterator[None]:
    def pass_on_problems() -> None:
        for line in process.stdout or ():
            warn(f"The tracker {name} failed, and will be tried again: {line.strip()}")

    listener = threading.Thread(target=pass_on_problems, daemon=True)
    listener.start()
    try:
        yield
    finally:
        assert process.stdin is not None
        process.stdin.close()
        try:
            process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            process.kill()
        listener.join(1)
        if process.wait():
            warn(f"The tracker {name} did not get all metrics. The run's own files have them.")


class _Wandb:
    def __init__(self, name: str, record: dict[str, Any]) -> None:
        import wandb

        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "ddqn"),
            id=record["id"],
            resume="allow",
            name=name,
            group=record["label"],
            config=record["settings"],
            settings=wandb.Settings(console="off", silent=True, disable_git=True),
        )
        self._run.config.update(record["settings"], allow_val_change=True)
        for table in _TABLES:
            self._run.define_metric(f"{table}/*", step_metric=f"{table}/frames")
        self.sent = {table: self._run.summary.get(f"{table}/frames", -1) for table in _TABLES}

    def send(self, frames: int, row: Row) -> None:
        self._run.log(row)

    def end(self, status: str) -> None:
        self._run.finish(exit_code=int(status == "failed"))


class _Mlflow:
    def __init__(self, name: str, record: dict[str, Any]) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param, RunTag

        self._client = client = MlflowClient()
        title = os.environ.get("MLFLOW_EXPERIMENT_NAME", "ddqn")
        known = client.get_experiment_by_name(title)
        experiment = known.experiment_id if known else client.create_experiment(title)
        tags = {"ddqn.id": record["id"]}
        earlier = client.search_runs([experiment], f"tags.`ddqn.id` = '{record['id']}'")
        run = earlier[0] if earlier else client.create_run(experiment, tags=tags, run_name=name)
        self._id = run.info.run_id
        client.update_run(self._id, "RUNNING")
        # MLflow lets no parameter change, so what a resume has changed becomes a tag.
        settings = {key: str(x) for key, x in flatten(record["settings"]).items()}
        new = [Param(key, x) for key, x in settings.items() if key not in run.data.params]
        now = {key: x for key, x in settings.items() if run.data.params.get(key, x) != x}
        now["ddqn.label"] = record["label"] or ""
        client.log_batch(self._id, params=new, tags=[RunTag(*each) for each in now.items()])
        self.sent = {table: run.data.metrics.get(f"{table}/frames", -1) for table in _TABLES}

    def send(self, frames: int, row: Row) -> None:
        from mlflow.entities import Metric

        now = time.time_ns() // 10**6
        self._client.log_batch(self._id, [Metric(key, x, now, frames) for key, x in row.items()])

    def end(self, status: str) -> None:
        ends = {"finished": "FINISHED", "failed": "FAILED"}
        self._client.set_terminated(self._id, ends.get(status, "KILLED"))


_TRACKERS: dict[str, type[_Wandb | _Mlflow]] = {"wandb": _Wandb, "mlflow": _Mlflow}


def _catch_up(run: Path, tracker: _Wandb | _Mlflow) -> None:
    """Send the rows that the tracker lacks. The newest may be half written."""
    for table in _TABLES:
        for cells in csv.DictReader((run / f"{table}.csv").read_text("utf-8").split("\n")[:-1]):
            if (frames := int(cells["frames"])) > tracker.sent[table]:
                tracker.send(frames, {f"{table}/{key}": float(x) for key, x in cells.items() if x})
                tracker.sent[table] = frames


def _follow(name: str, run: Path) -> int:
    ended = threading.Event()
    when_input_closes(ended.set)
    problems, sys.stdout = sys.stdout, sys.stderr  # what a library prints is no problem
    tracker, told = None, False
    while True:
        is_last = ended.is_set()
        try:
            record = json.loads((run / "run.json").read_bytes())
            tracker = tracker or _TRACKERS[name](run.name, record)
            _catch_up(run, tracker)
            if is_last:
                tracker.end(record["status"])
                return 0
        except Exception as error:
            if not told:
                print(" ".join(repr(error).split())[:300], file=problems, flush=True)
            told = True
            if is_last:
                return 1
        ended.wait(_POLL_SECONDS)


if __name__ == "__main__":
    sys.exit(_follow(sys.argv[1], Path(sys.argv[2])))
