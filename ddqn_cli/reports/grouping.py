"""Which runs are seeds of one variant, and the shortest names that tell variants apart."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from ddqn_cli.config.fields import Role, keys_with
from ddqn_cli.config.overrides import GROUPS, comparable, typed_form
from ddqn_cli.config.presets import options_of
from ddqn_cli.config.secrets import redacted
from ddqn_cli.config.settings import Settings
from ddqn_cli.reports.reading import RunData

Values = dict[str, str]  # by key, as they would be typed
_ABSENT = "(default)"
_NO_VARIANT = ("seed", "env.game", "env.id", "env.render")
_INCIDENTAL = keys_with(Role.INCIDENTAL, Settings)  # these count only where a seed would repeat


@dataclass(eq=False)
class Variant:
    values: Values  # of every key that differs
    named: Values = field(default_factory=dict)  # the few that make its label
    runs: dict[str, list[RunData]] = field(default_factory=dict)  # by game
    name: str | None = None  # from `run.label`

    @property
    def first(self) -> RunData:
        return next(iter(self.runs.values()))[0]

    @property
    def label(self) -> str:
        named = self.named or _typed_values(self.first)
        return self.name or _spelled(named)


def _spelled(values: Values) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items())


def group(runs: Sequence[RunData]) -> tuple[list[Variant], list[RunData]]:
    """The variants of `runs`, and the runs that only repeat another's variant, game and seed."""
    runs = sorted(runs, key=lambda run: (run.game, run.seed, -run.frames))
    values = [_values_of(run) for run in runs]
    keys = [key for key in _differing(values) if key not in _INCIDENTAL]
    twins = defaultdict(list)
    for run, own in zip(runs, values, strict=True):
        twins[run.game, run.seed, run.record.label, _among(own, keys)].append(own)
    keys += sorted({key for alike in twins.values() for key in _differing(alike)})

    labels: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for run, own in zip(runs, values, strict=True):
        labels[_among(own, keys)] |= {run.record.label} if run.record.label else set()

    variants: dict[tuple[object, ...], Variant] = {}
    repeats: list[RunData] = []
    seen = set()
    for run, own in zip(runs, values, strict=True):
        identity = _among(own, keys)
        # A run without a label joins those with its settings, if they agree on one.
        name = run.record.label or (min(labels[identity]) if len(labels[identity]) == 1 else None)
        differing = dict(zip(keys, identity, strict=True))
        variant = variants.setdefault((name, *identity), Variant(differing, name=name))
        seeds = variant.runs.setdefault(run.game, [])
        (repeats if (variant, run.game, run.seed) in seen else seeds).append(run)
        seen.add((variant, run.game, run.seed))
    _name(list(variants.values()), keys)
    ordered = sorted(variants.values(), key=lambda each: [in_order(*x) for x in each.named.items()])
    return ordered, repeats


def _name(variants: Sequence[Variant], keys: Sequence[str]) -> None:
    """Name what was typed, and of the other keys those that do not follow from that."""
    known = [_choices_of(variant.first) | variant.values for variant in variants]
    typed = {key for variant in variants for key in variant.first.record.typed}
    named: list[str] = []
    for key in ("recipe", *(group for group in GROUPS if group in typed and group != "env")):
        if not _follows(key, named, known):
            named.append(key)
    named += [key for key in keys if key in typed]
    named += [key for key in keys if not _follows(key, named, known)]
    for variant, own in zip(variants, known, strict=True):
        variant.named = dict(zip(named, _among(own, named), strict=True))
    labelled = defaultdict(list)
    for variant in filter(lambda each: each.name, variants):
        labelled[variant.name].append(variant)
    for name, namesakes in labelled.items():
        apart = _differing([variant.named for variant in namesakes])
        for variant in namesakes if apart else ():
            variant.name = f"{name} ({_spelled({key: variant.named[key] for key in apart})})"


def _typed_values(run: RunData) -> Values:
    """What describes a run where nothing differs."""
    values = _choices_of(run) | _values_of(run)
    keys = [key for key in run.record.typed if key != "env" and key not in _INCIDENTAL]
    return {key: values[key] for key in ("recipe", *keys) if key in values}


def _choices_of(run: RunData) -> Values:
    chosen = {group: option for group, option in run.record.typed.items() if option}
    return chosen | {"recipe": run.record.recipe or "custom"}


def _follows(key: str, others: Collection[str], table: Sequence[Values]) -> bool:
    """Whether the values of `others` determine that of `key`."""
    kinds = {_among(row, others) for row in table}
    return len(kinds) == len({_among(row, [*others, key]) for row in table})


def _among(values: Values, keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(values.get(key, _ABSENT) for key in keys)


def _differing(table: Sequence[Values]) -> list[str]:
    keys = dict.fromkeys(key for row in table for key in row)
    return [key for key in keys if not _follows(key, (), table)]


def _values_of(run: RunData) -> Values:
    record = run.record
    flat = comparable(redacted(record.settings.model_dump(mode="json")))
    flat["precision"] = record.runtime.get("precision")  # `auto` is no value of its own
    flat |= {f"code of {path}": digest[:8] for path, digest in record.code.items()}
    if run.code_changed_at:
        flat["code changed at"] = run.code_changed_at
    return {key: typed_form(value) for key, value in flat.items() if key not in _NO_VARIANT}


def in_order(key: str, value: str) -> tuple[bool, float, str]:
    """A sorting key that puts a baseline first: nothing before something, what is shipped before
    the user's own, and numbers in their order.
    """
    is_own = key in GROUPS and value not in options_of(key)
    if value in ("null", "none", _ABSENT):
        return False, -math.inf, value
    try:
        return is_own, float(value.replace("k", "e3").replace("M", "e6")), value
    except ValueError:
        return is_own, math.inf, value


def differences_besides(key: str, first: Variant, second: Variant) -> list[str]:
    """The keys in which two variants differ, but for `key` and those that are a part of it."""
    differing = [other for other, value in first.named.items() if second.named[other] != value]
    follow = [other for other, value in first.values.items() if second.values[other] != value]
    parts = [f"{key}."]
    if key == "recipe":
        follow = []
    elif key == "model":
        parts.append("env.screen_size")
    elif key == "schedule.frames":
        parts += first.first.record.settings.shares
    elif key.endswith((".path", "optim.name")):
        parts += [f"{key.partition('.')[0]}.kwargs", "code of"]
    differing += [other for other in follow if not other.startswith(tuple(parts))]
    return [other for other in differing if other != key]
