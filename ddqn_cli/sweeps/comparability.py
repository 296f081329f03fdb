"""Why the jobs that are added to a sweep would not compare with those that it holds."""

from collections.abc import Iterator, Mapping

from ddqn_cli.config.compose import Plan
from ddqn_cli.config.jobs import Job
from ddqn_cli.config.keys import RESUMABLE
from ddqn_cli.config.overrides import typed_form
from ddqn_cli.config.secrets import redacted
from ddqn_cli.config.settings import Settings, differences
from ddqn_cli.plugins import code_changes
from ddqn_cli.reports.protocol import conditions, was_stretched
from ddqn_cli.runs.directory import VERSION, RunRecord
from ddqn_cli.training.own_code import own_code


def mismatches(plan: Plan, held: Mapping[str, RunRecord]) -> list[str]:
    new = {name: job for name, job in plan.jobs.items() if name not in held}
    if not (new and held):
        return []
    after = {name: plan.jobs.get(name, record).settings for name, record in held.items()}
    found = [
        *_in_conditions([*after.values()], [job.settings for job in new.values()], plan.swept),
        *_in_settings(held, new),
        *_in_code([*held.values()], [*new.values()]),
    ]
    if any(was_stretched(record, after[name].schedule.frames) for name, record in held.items()):
        found.append("the old jobs began with a shorter budget, and their schedules followed that")
    return list(dict.fromkeys(found))


def _in_conditions(
    old: list[Settings], new: list[Settings], swept: tuple[str, ...]
) -> Iterator[str]:
    tables = [
        [
            conditions(each, each.eval_env) | {"schedule.frames": each.schedule.frames}
            for each in side
        ]
        for side in (old, new)
    ]
    for key in tables[0][0]:
        before, now = ({typed_form(row[key]) for row in table} for table in tables)
        if key not in swept and not now <= before:
            yield _changed(key, min(before), min(now - before))


def _in_settings(held: Mapping[str, RunRecord], new: Mapping[str, Job]) -> Iterator[str]:
    """Jobs whose folders differ only in the seed should differ in nothing else."""

    def variant(name: str) -> str:
        return ",".join(word for word in name.split(",") if not word.startswith("seed="))

    old = {variant(name): record.settings for name, record in held.items()}
    for name, job in {variant(name): job for name, job in new.items()}.items():
        for key, (before, now) in differences(old.get(name, job.settings), job.settings).items():
            if key not in ("seed", *RESUMABLE):
                yield _changed(key, *(typed_form(redacted({key: x})[key]) for x in (before, now)))


def _changed(key: str, before: str, now: str) -> str:
    return f"{key} is {before} in the old jobs, and {now} in the new"


def _in_code(old: list[RunRecord], new: list[Job]) -> Iterator[str]:
    for job in {tuple(job.settings.imports): job for job in new}.values():
        code = own_code(job.settings)
        ours = code.commits().get("ddqn")
        for record in old:
            shared = {name: x for name, x in record.code.items() if name in code.hashes}
            yield from (f"{change} since some ran" for change in code_changes(shared, code.hashes))
            if record.begun_by != VERSION:
                yield f"the old jobs were begun by ddqn {record.begun_by}, and this is {VERSION}"
            elif record.commits.get("ddqn", ours) != ours:
                yield "the old jobs were begun by another commit of ddqn"
