"""The folders of a sweep that is typed again with other values.

A job that the sweep knows keeps its folder, whatever that is called. A new one is named after the
keys that tell it from the others.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ddqn_cli.config.compose import Plan
from ddqn_cli.config.jobs import Job
from ddqn_cli.config.keys import RESUMABLE
from ddqn_cli.config.overrides import comparable, name_for, split, typed_form
from ddqn_cli.files import numbered
from ddqn_cli.runs.directory import RunRecord


class _Member:
    """A job of the sweep, whether it is known already or only asked for."""

    def __init__(self, job: Job | RunRecord) -> None:
        self.typed = job.typed
        self._settings: dict[str, Any] = comparable(job.settings.as_written())
        options = {"recipe": job.recipe or "custom", "env": job.settings.env.game}
        self._options = options | {key: option for key, option in job.typed.items() if option}

    def value(self, key: str) -> str:
        if key in self._options or key in self._settings:
            return self._options.get(key) or typed_form(self._settings[key])
        within = {name: x for name, x in self._settings.items() if name.startswith(f"{key}.")}
        return typed_form(within) if within and "." in key else "default"

    def identity(self, keys: Sequence[str] | None, free: Collection[str]) -> str:
        """Its values of `keys`, or else all of its settings, but for those that are `free`."""
        values = self._settings if keys is None else {key: self.value(key) for key in keys}
        return str({key: x for key, x in values.items() if key not in free})


def arrange(plan: Plan, known: Mapping[str, RunRecord]) -> Plan:
    """The plan, with its jobs under the names of their folders."""
    if not known:
        return plan
    new = {name: _Member(job) for name, job in plan.jobs.items()}
    old = {name: _Member(known[name]) for name in _in_order(known, plan.jobs)}
    naming = [key for name in old for key in re.findall(r"(?:^|,)([\w.]+)=", name)]
    free = set(RESUMABLE) - {*plan.swept, *naming}
    folders = _matches(new, old, free)

    keys = _naming_keys([*plan.swept, *naming], [*new.values()], [*old.values()])
    texts = {name_for(each, plan.swept): dict(map(split, each)) for each in plan.grid}
    taken = set(known)
    for name in (name for name in new if name not in folders):
        words = [f"{key}={texts[name].get(key) or new[name].value(key)}" for key in keys]
        names = (path.name for path in numbered(Path(name_for(words, keys))))
        folders[name] = next(each for each in names if each not in taken)
        taken.add(folders[name])
    jobs = {folders[name]: job for name, job in plan.jobs.items()}
    return plan._replace(jobs=jobs, folders={x: y for x, y in folders.items() if x != y})


def moved(listed: Mapping[str, RunRecord], unlisted: Mapping[str, RunRecord]) -> set[str]:
    """Those of the `listed` jobs, which have no folder, whose run stands under another name."""
    lost = {name: _Member(record) for name, record in listed.items() if unlisted}
    found = {name: _Member(x) for name, x in unlisted.items() if not x.branched_from}
    return set(_matches(lost, found, RESUMABLE))


def _in_order(known: Mapping[str, RunRecord], asked: Collection[str]) -> list[str]:
    """Of twins, a job takes the one with its own name, and a branch last."""
    return sorted(known, key=lambda name: (name not in asked, bool(known[name].branched_from)))


def _matches(
    new: Mapping[str, _Member], old: Mapping[str, _Member], free: Collection[str]
) -> dict[str, str]:
    """The old job that each new one is, if there is one.

    Two are the same if they agree in all settings. They also are if they agree in the keys that
    were typed for either, since a release may have changed a default.
    """

    @cache
    def by_identity(keys: tuple[str, ...] | None) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name, member in new.items():
            names.setdefault(member.identity(keys, free), []).append(name)
        return names

    found: dict[str, str] = {}
    typed, left = _typed_for(new.values()), dict(old)
    for by_settings in (True, False):
        for folder, member in list(left.items()):
            keys = None if by_settings else tuple(sorted({*typed, *member.typed}))
            twins = by_identity(keys).get(member.identity(keys, free), [])
            if twins := [name for name in twins if name not in found]:
                found[folder if folder in twins else twins[0]] = folder
                del left[folder]
    return found


def _typed_for(members: Iterable[_Member]) -> list[str]:
    return list(dict.fromkeys(key for member in members for key in member.typed))


def _naming_keys(used: Sequence[str], new: Sequence[_Member], old: Sequence[_Member]) -> list[str]:
    """Those that are `used` in names already, and those in which the new jobs differ."""
    typed = _typed_for([*new, *old])
    differing = [
        key
        for key in typed
        if key not in RESUMABLE
        and {member.value(key) for member in old} != {member.value(key) for member in new}
    ]
    needed = {*used, *differing}
    return [key for key in dict.fromkeys([*typed, *used]) if key in needed]
