"""Environments in other processes, which step while this one learns.

Only the simulators move. Lanes, seeds and everything that is saved stay here, so results cannot
depend on the number of workers. Calls and rewards go by a pipe, and frames by shared memory.

That memory has no name, and a worker ends when its pipe closes. So however this process ends, even
by SIGKILL, it leaves nothing behind.
"""

import multiprocessing
import random
import signal
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

import cv2
import numpy as np

from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.base import Env, TimeStep, Watcher, numbers_in
from ddqn_cli.envs.factory import make_env
from ddqn_cli.errors import DdqnError, TaskError
from ddqn_cli.signals import STOPPING
from ddqn_cli.types import Action, Array, TaskSpec

_Call = tuple[int, str, tuple[Any, ...]]  # which of a worker's envs, its method, the arguments
_SECONDS_TO_END = 2


class Workers:
    """`envs` are used like any others. `step_async` only lets them all start on their next step."""

    def __init__(self, env: EnvSettings, task: TaskSpec, envs: int, processes: int) -> None:
        shares = np.array_split(np.arange(envs), processes)
        self._workers = [_Worker(env, task, len(share)) for share in shares]
        self._shares = [slice(share[0], share[-1] + 1) for share in shares]
        self.envs = [
            RemoteEnv(worker, index, task)
            for worker in self._workers
            for index in range(len(worker.frames))
        ]

    def step_async(self, actions: Sequence[Action | None]) -> None:
        """Each environment that has an action must be stepped next, in order, with that action."""
        for worker, share in zip(self._workers, self._shares, strict=True):
            own = enumerate(actions[share])
            calls: list[_Call] = [(index, "step", (act,)) for index, act in own if act is not None]
            if calls:
                worker.ask(calls)

    def close(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
        for worker in self._workers:
            worker.process.join(_SECONDS_TO_END)
            worker.process.kill()
            worker.process.join()


class RemoteEnv:
    snapshot = b""

    def __init__(self, worker: "_Worker", index: int, task: TaskSpec) -> None:
        self._worker, self._index, self.task = worker, index, task
        self.watchers: list[Watcher] = []  # settings that would add one are refused

    def reset(self, seed: int, snapshot: bytes | None = None) -> TimeStep:
        self.snapshot, *rest = self._worker.answer((self._index, "reset", (seed, snapshot)))
        return TimeStep(self._worker.frames[self._index].copy(), *rest)

    def close(self) -> None:
        """Its simulator ends with its worker."""

    def step(self, action: Action) -> TimeStep:
        _, *rest = self._worker.answer((self._index, "step", (action,)))
        return TimeStep(self._worker.frames[self._index].copy(), *rest)


class _Worker:
    def __init__(self, env: EnvSettings, task: TaskSpec, envs: int) -> None:
        # A fork would copy PyTorch's threads and CUDA's state half alive.
        context = multiprocessing.get_context("spawn")
        memory = context.RawArray("B", envs * task.frame_bytes)
        self.frames = _frames_in(memory, task)
        self.pipe, theirs = context.Pipe()
        arguments = theirs, memory, env.model_dump(), task
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        self.process.start()
        theirs.close()
        self._asked: deque[_Call] = deque()
        self._answers: deque[tuple[Any, ...]] = deque()

    def ask(self, calls: list[_Call]) -> None:
        self._asked.extend(calls)
        with suppress(OSError):  # if it has died, `answer` says so
            self.pipe.send(calls)

    def answer(self, call: _Call) -> tuple[Any, ...]:
        if not self._asked:
            self.ask([call])
        expected = self._asked.popleft()
        assert call == expected
        if not self._answers:
            with self._explaining_death():
                reply = self.pipe.recv()
            if isinstance(reply, DdqnError):
                raise reply
            self._answers.extend(reply)
        return self._answers.popleft()

    @contextmanager
    def _explaining_death(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            self.process.join(_SECONDS_TO_END)
            status = self.process.exitcode
            fate = "was killed, perhaps for lack of memory" if status == -9 else "crashed"
            raise TaskError(f"A worker process {fate} (status {status}).") from None


def _frames_in(memory: Any, task: TaskSpec) -> Array:
    return np.frombuffer(memory, task.dtype).reshape(-1, *task.frame_shape)


def _serve(pipe: Connection, memory: Any, env: dict[str, Any], task: TaskSpec) -> None:
    """A worker's life. Signals are for the trainer, which needs its workers until it has saved."""
    for number in STOPPING:
        signal.signal(number, signal.SIG_IGN)
    cv2.setNumThreads(0)
    frames, envs = _frames_in(memory, task), dict[int, Env]()

    def perform(index: int, method: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        if index not in envs:
            if not envs:  # for a task that draws from these; the first call is a reset
                random.seed(arguments[0])
                np.random.seed(arguments[0] % 2**32)
            envs[index] = make_env(EnvSettings.model_validate(env))
        result = getattr(envs[index], method)(*arguments)
        frames[index], *rest = result._replace(info=numbers_in(result.info))
        return envs[index].snapshot if method == "reset" else None, *rest

    with suppress(EOFError, ConnectionError):
        while calls := pipe.recv():
            reply: object
            try:
                reply = [perform(*call) for call in calls]
            except DdqnError as error:
                reply = TaskError(f"In a worker process: {error}")
            except Exception:
                reply = TaskError(f"The task failed in a worker:\n{traceback.format_exc()}")
            pipe.send(reply)
    for instance in envs.values():  # a worker exits without running finalisers
        instance.close()
