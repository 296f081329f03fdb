"""The values that `ddqn tune` may try, and Optuna's choice among them."""

import math
from collections.abc import Callable, Collection, Sequence

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep

from ddqn_cli.config.settings import Settings
from ddqn_cli.errors import UsageError, require_extra

require_extra("tune", "ddqn tune")

import optuna  # noqa: E402

Space = dict[str, Callable[[optuna.Trial], object]]  # by key: what draws a value, as it is typed
_FACTORS = (0.25, 0.5, 1, 2, 4)
_FIRST_WAVE = 7  # trials that are drawn at random; with the default, they are eight jobs


def built_in(default: Settings, fixed: Collection[str]) -> Space:
    """Without the keys that are `fixed`."""
    rate, period = max(rate for _, rate in default.optim.lr), default.schedule.target_every
    ladders: dict[str, Sequence[object]] = {
        "agent.gamma": (0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998),
        "agent.n_step": (1, 2, 3, 5, 10),
        "optim.lr": [f"{rate * factor:.3g}" for factor in _FACTORS],
        "schedule.target_every": [math.ceil(period * factor / 2) for factor in _FACTORS],
        "agent.random_hold": (1, 4, 32),
    }
    if ladders.keys() <= set(fixed):
        raise UsageError("Every key of the built-in search is set. Name values, as in key=1,2,3.")
    return {key: _ladder(key, values) for key, values in ladders.items() if key not in fixed}


def _ladder(key: str, values: Sequence[object]) -> Callable[[optuna.Trial], object]:
    """Values in order, so that a good one speaks for its neighbours."""
    return lambda trial: values[trial.suggest_int(key, 0, len(values) - 1)]


def typed_in(overrides: Sequence[Override]) -> Space:
    return {each.get_key_element(): _drawing(each) for each in overrides}


def _drawing(override: Override) -> Callable[[optuna.Trial], object]:
    key, span = override.key_or_group, override.value()
    if isinstance(span, IntervalSweep):
        low, high, log = span.start, span.end, "log" in span.tags
        if not (-math.inf < low < high < math.inf) or (log and low <= 0):
            raise UsageError(
                f"{override.input_line} cannot be searched. Give the lower end first, and with "
                "log, one above 0."
            )
        if isinstance(low, int) and isinstance(high, int):
            return lambda trial: trial.suggest_int(key, low, high, log=log)
        return lambda trial: min(
            max(float(f"{trial.suggest_float(key, low, high, log=log):.4g}"), low), high
        )
    if isinstance(span, RangeSweep):
        start, step = span.start or 0, span.step
        if not step or not 0 < (count := ((span.stop or 0) - start) / step) < 2**53:
            raise UsageError(
                f"{override.input_line} has no value or no end. Change its stop or step."
            )
        return lambda trial: round(
            start + step * trial.suggest_int(key, 0, math.ceil(count) - 1), 12
        )
    choices = list(override.sweep_string_iterator())
    return lambda trial: trial.suggest_categorical(key, choices)


class Sampler:
    """Given the same scores it proposes the same trials, so a search needs no state of its own."""

    def __init__(self, space: Space, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=_FIRST_WAVE, seed=seed % 2**32)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._space, self._asked = space, list[optuna.Trial]()

    def ask(self, most: int) -> list[tuple[str, ...]]:
        """The overrides of each trial of a wave. Waves grow, so that a cluster is kept busy."""
        count = min(max(_FIRST_WAVE + bool(self._asked), len(self._study.trials) // 2), most)
        self._asked = [self._study.ask() for _ in range(count)]
        return [tuple(f"{key}={draw(x)}" for key, draw in self._space.items()) for x in self._asked]

    def tell(self, scores: Sequence[float]) -> None:
        for trial, score in zip(self._asked, scores, strict=True):
            self._study.tell(trial, score)
