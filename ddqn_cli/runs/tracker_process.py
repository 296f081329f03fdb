"""Sends a run's settings and metrics to Weights & Biases or MLflow, until its input closes."""

import json
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import filelock

from ddqn_cli.config.fields import flatten
from ddqn_cli.config.secrets import redacted
from ddqn_cli.runs.live_table import LiveTable, Row
from ddqn_cli.runs.names import without_secrets
from ddqn_cli.signals import STOPPING, when_input_closes

Record = dict[str, Any]
_TABLES = ("metrics", "evaluations")
_POLL_SECONDS, _SECONDS_TO_ANSWER = 5, 20
_USER_AND_PASSWORD = re.compile(r"://[^/\s]*@")  # in the address of a server
_ROWS_AT_ONCE = 20  # MLflow takes 1,000 numbers in a request


def tracked_ids(record: Record) -> list[str]:
    """The ids of the run in a tracker, with the present one last.

    No tracker takes a row back. So a resume that plays logged frames otherwise begins a new run.
    """
    ids, logged = [record["id"]], 0
    for resume in record["resumes"]:
        logged = max(logged, resume.get("logged_frames", 0))
        changes = resume["changes"].keys() - {"log.trackers"}
        if resume["frames"] < logged and (resume["inexact"] or changes or not resume["frames"]):
            ids.append(f"{record['id']}-{len(ids) + 1}")
            logged = 0
    return ids


class _Wandb:
    def __init__(self, name: str, record: Record) -> None:
        import wandb

        settings = redacted(record["settings"])
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "ddqn"),
            id=tracked_ids(record)[-1],
            resume="allow",
            name=name,
            group=record["label"],
            config=settings,
            settings=wandb.Settings(
                console="off",
                silent=True,
                init_timeout=_SECONDS_TO_ANSWER,
                # Nothing about the machine, its paths, its packages or its code.
                host="ddqn",
                program="ddqn",
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            ),
        )
        self._run.config.update(settings, allow_val_change=True)
        for table in _TABLES:
            self._run.define_metric(f"{table}/*", step_metric=f"{table}/frames")
        self.sent = {table: self._run.summary.get(f"{table}/frames", -1) for table in _TABLES}

    def send(self, table: str, rows: Sequence[Row]) -> None:
        for row in rows:
            self._run.log({f"{table}/{key}": x for key, x in row.items()})

    def check(self) -> None:
        """`log` only queues, and no public call tells that the server is failing."""
        if self._run.offline:
            return
        interface: Any = self._run._interface
        answer = interface.deliver_network_status().wait_or(timeout=_SECONDS_TO_ANSWER)
        for each in answer.response.network_status_response.network_responses:
            if each.http_status_code != HTTPStatus.OK:
                raise ConnectionError(f"{each.http_status_code} {each.http_response_text}")

    def end(self, status: str) -> None:
        self._run.finish(exit_code=int(status == "failed"))


class _Mlflow:
    def __init__(self, name: str, record: Record) -> None:
        from mlflow import MlflowClient, get_tracking_uri
        from mlflow.entities import Param, RunTag

        # MLflow creates a database without a lock, and a sweep's jobs all begin at once.
        _, is_file, database = get_tracking_uri().partition("sqlite:///")
        with filelock.FileLock(f"{database}.lock") if is_file else nullcontext():
            self._client = client = MlflowClient()
            experiment = self._experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", "ddqn"))

        def runs_with(run_id: str) -> list[Any]:
            return client.search_runs([experiment], f"tags.`ddqn.id` = '{run_id}'")

        *superseded, own = tracked_ids(record)
        for old in (each.info.run_id for run_id in superseded for each in runs_with(run_id)):
            client.set_tag(old, "ddqn.superseded_by", own)
            client.set_terminated(old, "KILLED")
        run, *_ = runs_with(own) or [
            client.create_run(experiment, tags={"ddqn.id": own}, run_name=name)
        ]
        self._id = run.info.run_id
        client.update_run(self._id, "RUNNING")
        # MLflow lets no parameter change, so what a resume has changed becomes a tag.
        settings = {key: str(x) for key, x in flatten(redacted(record["settings"])).items()}
        new = [Param(key, x) for key, x in settings.items() if key not in run.data.params]
        now = {key: x for key, x in settings.items() if run.data.params.get(key, x) != x}
        now["ddqn.label"] = record["label"] or ""
        client.log_batch(self._id, params=new, tags=[RunTag(*each) for each in now.items()])
        self.sent = {table: run.data.metrics.get(f"{table}/frames", -1) for table in _TABLES}

    def _experiment(self, title: str) -> str:
        from mlflow import MlflowException

        if known := self._client.get_experiment_by_name(title):
            return known.experiment_id
        try:
            return self._client.create_experiment(title)
        except MlflowException:
            if known := self._client.get_experiment_by_name(title):  # another job was first
                return known.experiment_id
            raise

    def send(self, table: str, rows: Sequence[Row]) -> None:
        from mlflow.entities import Metric

        now = time.time_ns() // 10**6
        metrics = [
            Metric(f"{table}/{key}", x, now, int(row["frames"]))
            for row in rows
            for key, x in row.items()
        ]
        self._client.log_batch(self._id, metrics)

    def end(self, status: str) -> None:
        ends = {"finished": "FINISHED", "failed": "FAILED"}
        self._client.set_terminated(self._id, ends.get(status, "KILLED"))


_TRACKERS: dict[str, type[_Wandb | _Mlflow]] = {"wandb": _Wandb, "mlflow": _Mlflow}


def _catch_up(tables: dict[str, LiveTable], tracker: _Wandb | _Mlflow) -> None:
    for name, table in tables.items():
        rows = [row for row in table.new_rows() if row["frames"] > tracker.sent[name]]
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            tracker.send(name, batch := rows[first : first + _ROWS_AT_ONCE])
            tracker.sent[name] = batch[-1]["frames"]


def _follow(name: str, record_file: Path) -> int:
    for number in STOPPING:  # those are for the run, which then closes the input
        signal.signal(number, signal.SIG_IGN)
    ended, run = threading.Event(), record_file.parent
    when_input_closes(ended.set)
    problems, sys.stdout = sys.stdout, sys.stderr  # what a library prints is no problem
    tracker, tables, told = None, None, False
    while True:
        is_last = ended.is_set()
        try:
            record = json.loads(record_file.read_bytes())
            tracker = tracker or _TRACKERS[name](without_secrets(run.name), record)
            tables = tables or {table: LiveTable(run / f"{table}.csv") for table in _TABLES}
            _catch_up(tables, tracker)
            if is_last:
                tracker.end(record["status"])
                return 0
            if isinstance(tracker, _Wandb) and not told:
                tracker.check()
        except Exception as error:
            if not told:
                with suppress(OSError):  # the run may have been killed
                    problem = _USER_AND_PASSWORD.sub("://", " ".join(repr(error).split()))
                    print(problem[:300], file=problems, flush=True)
            tables, told = None, True  # the rows that were not sent are read again
            if is_last:
                return 1
        ended.wait(_POLL_SECONDS)


if __name__ == "__main__":
    sys.exit(_follow(sys.argv[1], Path(sys.argv[2])))
