"""An open copy of a Gymnasium task, made so that every copy poses the same problem."""

import getpass
import hashlib
import itertools
import random
import re
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import filelock
import gymnasium
import numpy as np

from ddqn_cli import plugins
from ddqn_cli.config.settings import EnvSettings
from ddqn_cli.envs.registry import GymnasiumEnv, make_gym_env, reset_options


class Instance:
    """`more` are further arguments of the task. It is closed at the latest when it is dropped."""

    def __init__(self, settings: EnvSettings, **more: Any) -> None:
        self._settings = settings
        with ExitStack() as stack:
            if key := settings.number_argument:
                number = stack.enter_context(_free_number(settings.name))
                more[key] = settings.kwargs.get(key, 0) + number
            with _drawn_from(settings) as self._generators:
                self.env = stack.enter_context(make_gym_env(settings, **more))
            self.close = weakref.finalize(self, stack.pop_all().close)

    def reset(self, seed: int) -> Any:
        """Generators that the constructor made follow the episode's seed too."""
        for index, generator in enumerate(self._generators):
            if isinstance(generator, random.Random):
                generator.seed(f"{seed} {index}")
            else:
                generator.state = type(generator)([seed, index]).state
        given = {"options": reset_options(self._settings)} if self._settings.options else {}
        return self.env.reset(seed=seed % 2**31, **given)  # older generators take no more


@contextmanager
def _free_number(task: str) -> Iterator[int]:
    """The lowest that no open copy of the task has, in any of this user's processes."""
    name = hashlib.sha256(f"{getpass.getuser()} {task}".encode()).hexdigest()[:16]
    for number in itertools.count():
        path = Path(tempfile.gettempdir(), f"ddqn-{name}-{number}.lock")
        with suppress(filelock.Timeout):
            lock = filelock.FileLock(path, thread_local=False).acquire(blocking=False)
            break
    with lock:
        yield number


@contextmanager
def _drawn_from(settings: EnvSettings) -> Iterator[list[Any]]:
    """Within, what draws without a seed follows `env.problem_seed`. Lists the generators made."""
    made: list[Any] = []
    if (seed := settings.problem_seed) is None:
        yield made
        return
    for path in settings.imports:  # a module may draw, or bind a name, as it is imported
        plugins.load(path.rpartition(":")[0] or path, "env.id")
    np_random = gymnasium.utils.seeding.np_random

    def seeded(kind: Any) -> Callable[..., Any]:
        def make(given: Any = None) -> Any:
            if given is not None:
                return kind(given)
            made.append(kind([seed, len(made)]))
            return made[-1]

        return make

    def seeded_np_random(given: int | None = None) -> tuple[np.random.Generator, int]:
        return (np.random.default_rng(), seed) if given is None else np_random(given)

    class Random(random.Random):
        def __init__(self, x: Any = None) -> None:
            if x is None and random.Random is Random:
                x = f"{seed} {len(made)}"
                made.append(self)
            super().__init__(x)

    replacements = {
        "numpy.random._generator.PCG64": seeded(np.random.PCG64),  # which `default_rng` calls
        "numpy.random.mtrand._MT19937": seeded(np.random.MT19937),  # and `RandomState`
        "gymnasium.utils.seeding.np_random": seeded_np_random,
        "random.Random": Random,
    }
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):  # a worker loads it only if the task does
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        for name, replacement in replacements.items():
            stack.enter_context(mock.patch(name, replacement, create=True))
        yield made


def layers(env: GymnasiumEnv) -> Iterator[GymnasiumEnv]:
    """Its wrappers, outermost first, and then the task itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def statistics_keepers(env: GymnasiumEnv) -> list[Any]:
    """The wrappers whose names, or those of their attributes, speak of running statistics."""
    *wrappers, _ = layers(env)
    words = re.compile(r"normali[sz]|standardi[sz]|running|(\b|_)(mean|rms|avg|average)s?(\b|_)")
    return [x for x in wrappers if words.search(" ".join([type(x).__name__, *vars(x)]).lower())]
