"""The values that `ddqn tune` may try, and Optuna's choice among them."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep

from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import UsageError, require_extra

require_extra("tune", "ddqn tune")

import optuna  # noqa: E402

Draw = Callable[[optuna.Trial], object]  # a key's value as it is typed, or None for the default's
_WAVE = 8  # trials; the first of them are made knowing no score
# The doublings from the default that are searched, and those that are first tried one at a time.
_LADDERS = {
    "agent.gamma": (range(-4, 2), [-2]),  # of the horizon
    "agent.n_step": (range(-2, 2), [-1, 1]),
    "optim.lr": (range(-2, 3), [1]),
    "schedule.update_every": (range(-2, 1), [-2]),
    "schedule.target_every": (range(-3, 2), [-2]),
    "agent.random_hold": (range(-5, 2), [-4]),
}


class Space(NamedTuple):
    draws: dict[str, Draw]  # by key
    first: Sequence[dict[str, int]] = ()  # the trials to begin with, in Optuna's terms


def built_in(default: Settings, fixed: Collection[str]) -> Space:
    """Around the default, where good settings mostly lie, but for the keys that are `fixed`."""
    agent, rate = default.agent, max(rate for _, rate in default.optim.lr)
    scaled: dict[str, Callable[[float], object]] = {
        "agent.gamma": lambda x: round(max(1 - (1 - agent.gamma[-1][1] or 1e-3) / x, 0.5), 4),
        "agent.n_step": lambda x: min(max(round(agent.n_step[-1][1] * x), 1), 1000),
        "optim.lr": lambda x: f"{rate * x:.3g}",
        "schedule.update_every": lambda x: math.ceil(default.schedule.update_every * x),
        "schedule.target_every": lambda x: math.ceil(default.schedule.target_every * x),
        "agent.random_hold": lambda x: min(math.ceil(agent.random_hold * x), 10_000),
    }

    def ladder(key: str) -> Draw:
        def draw(trial: optuna.Trial) -> object:
            doublings = trial.suggest_int(key, _LADDERS[key][0][0], _LADDERS[key][0][-1])
            value = scaled[key](2**doublings)
            return None if value == scaled[key](1) else value

        return draw

    fixed = {*fixed, "agent.random_hold"} if default.data.only else fixed
    if not (keys := [key for key in _LADDERS if key not in fixed]):
        raise UsageError("Every key of the built-in search is set. Name values, as in key=1,2,3.")
    plain = dict.fromkeys(keys, 0)
    changed = (plain | {key: step} for key in keys for step in _LADDERS[key][1])
    return Space({key: ladder(key) for key in keys}, [plain, *changed])


def typed_in(overrides: Sequence[Override]) -> Space:
    return Space({each.get_key_element(): _drawing(each) for each in overrides})


def _drawing(override: Override) -> Draw:
    key, span = override.key_or_group, override.value()
    if isinstance(span, IntervalSweep):
        low, high, log = span.start or 0, span.end or 0, "log" in span.tags
        if not (-math.inf < low < high < math.inf) or (log and low <= 0):
            raise UsageError(
                f"{override.input_line} cannot be searched. Give the lower end first, and with "
                "log, one above 0."
            )
        if isinstance(low, int) and isinstance(high, int):
            return lambda trial: trial.suggest_int(key, low, high, log=log)
        return lambda trial: f"{trial.suggest_float(key, low, high, log=log):.6g}"
    if isinstance(span, RangeSweep):
        start, step = span.start or 0, span.step
        if not step or not 0 < (count := ((span.stop or 0) - start) / step) < 2**53:
            raise UsageError(f"{override.input_line} has no value or no end. Change its stop.")
        last = math.ceil(count) - 1
        return lambda trial: round(start + step * trial.suggest_int(key, 0, last), 12)
    choices = list(override.sweep_string_iterator())
    return lambda trial: trial.suggest_categorical(key, choices)


class Sampler:
    """Given the same scores it proposes the same trials, so a search needs no state of its own."""

    def __init__(self, space: Space, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=_WAVE, seed=seed % 2**32)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._draws, self._asked = space.draws, list[optuna.Trial]()
        for values in space.first:
            self._study.enqueue_trial(values)

    def ask(self, done: int, wanted: int) -> list[tuple[str, ...]]:
        """The overrides of each trial of a wave. Waves grow, so that a cluster is kept busy."""
        self._asked = [self._study.ask() for _ in range(min(max(_WAVE, done // 2), wanted - done))]
        drawn = [{key: draw(trial) for key, draw in self._draws.items()} for trial in self._asked]
        return [tuple(f"{k}={x}" for k, x in each.items() if x is not None) for each in drawn]

    def tell(self, scores: Sequence[float]) -> None:
        for trial, score in zip(self._asked, scores, strict=True):
            self._study.tell(trial, score)
