"""The folders of a sweep that is typed again with other values.

They are named by the keys that tell all of its jobs apart, old and new. A sweep that grew in steps
therefore has the folders that it would have had if it had been typed at once.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from ddqn_cli.config.compose import Plan
from ddqn_cli.config.jobs import Job
from ddqn_cli.config.keys import RESUMABLE
from ddqn_cli.config.overrides import comparable, name_for, split, typed_form
from ddqn_cli.runs.directory import RunRecord

Texts = dict[str, str]  # by key, as a folder's name spells them


class Arrangement(NamedTuple):
    plan: Plan  # with its jobs under the names of their folders
    moves: dict[str, str]  # the new name of each folder that needs one


class _Member:
    """A job of the sweep, whether it is a run already or only asked for."""

    def __init__(self, job: Job | RunRecord, texts: Texts) -> None:
        self.texts, self.typed = texts, job.typed
        self._settings: dict[str, Any] = comparable(job.settings.as_written())
        options = {"recipe": job.recipe or "custom", "env": job.settings.env.game}
        self._options = options | {key: option for key, option in job.typed.items() if option}

    def value(self, key: str) -> str:
        if key in self._options or key in self._settings:
            return self._options.get(key) or typed_form(self._settings[key])
        within = {name: x for name, x in self._settings.items() if name.startswith(f"{key}.")}
        return typed_form(within) if within and "." in key else "default"

    def identity(self, keys: Sequence[str]) -> str:
        """Its settings, but for those that a resume may change and that name no folder."""
        free = set(RESUMABLE) - set(keys)
        return str({key: x for key, x in self._settings.items() if key not in free})

    def name(self, keys: Sequence[str], spellings: Mapping[tuple[str, str], str]) -> str:
        values = {key: self.value(key) for key in keys if key not in self.texts}
        texts = self.texts | {key: spellings.get((key, x), x) for key, x in values.items()}
        return name_for([f"{key}={text}" for key, text in texts.items()], keys)


def arrange(plan: Plan, held: Mapping[str, RunRecord]) -> Arrangement:
    """`held` are the runs in the sweep's folder. One that the user has named keeps its name."""
    if not held:
        return Arrangement(plan, {})
    texts = {name_for(each, plan.swept): dict(map(split, each)) for each in plan.grid}
    new = {name: _Member(job, texts[name]) for name, job in plan.jobs.items()}
    spelled = {name: None if held[name].branched_from else _texts_in(name) for name in held}
    old = {name: _Member(held[name], spelled[name] or {}) for name in held}
    ours = {name: member for name, member in old.items() if spelled[name] is not None}
    keys = _naming_keys(plan.swept, [*new.values()], [*ours.values()])
    spellings = {
        (key, member.value(key)): member.texts[key]
        for member in (*ours.values(), *new.values())
        for key in keys
        if key in member.texts
    }
    folders = {name: member.name(keys, spellings) for name, member in new.items()}
    targets = {name: member.name(keys, spellings) for name, member in ours.items()}

    # A run may be one of the new jobs under another spelling, such as a group's default.
    taken, wanted = {*targets.values(), *held}, set(folders.values())
    lacking = {new[name].identity(keys): name for name in new if folders[name] not in taken}
    for name, member in old.items():
        if targets.get(name, name) not in wanted and (
            job := lacking.pop(member.identity(keys), "")
        ):
            if name in ours:
                targets[name] = folders[job]
            else:
                folders[job] = name
    jobs = {folders[name]: job for name, job in plan.jobs.items()}
    return Arrangement(
        plan._replace(jobs=jobs, folders={x: y for x, y in folders.items() if x != y}),
        {name: target for name, target in targets.items() if name != target},
    )


def _texts_in(name: str) -> Texts | None:
    """None if no sweep would have made that name."""
    words = [
        unquote(word) for word in re.split(r",(?=[\w.]+=)", name) if re.match(r"[\w.]+=", word)
    ]
    texts = dict(map(split, words))
    return texts if name_for(words, list(texts)) == name else None


def _naming_keys(swept: Sequence[str], new: Sequence[_Member], old: Sequence[_Member]) -> list[str]:
    earlier = list(dict.fromkeys(key for member in old for key in member.texts))
    typed = dict.fromkeys(key for member in (*new, *old) for key in member.typed)
    differing = [
        key
        for key in typed
        if old
        and key not in RESUMABLE
        and {member.value(key) for member in old} != {member.value(key) for member in new}
    ]
    if (needed := {*swept, *differing}) <= set(earlier):
        return earlier
    return [key for key in dict.fromkeys([*typed, *swept, *earlier]) if key in {*needed, *earlier}]
