"""`ddqn plan`: the time, memory and disk that a run or a sweep would take."""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from unittest import mock

from ddqn_cli.config.compose import composer
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import counted, format_bytes, format_count
from ddqn_cli.hardware import free_memory, usable_cores
from ddqn_cli.reports.tables import Table, aligned
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.sweeps.sweep import prepare
from ddqn_cli.training.cost import Cost, cost_of, duration
from ddqn_cli.training.runtime import training_runtime

_MOST_TIMED = 12  # kinds of job


def plan(flags: argparse.Namespace) -> None:
    with composer(flags.words, flags.config_dir, flags.config_name) as config:
        asked = config.plan()
    sharing, terminal = prepare(asked), Terminal()
    start = time.process_time()  # which a job's own process would take too
    kinds = defaultdict(list)
    for name, job in asked.jobs.items():
        kinds[_kind_of(job.settings)].append(name)
    timed = list(kinds.values())[:: -(-len(kinds) // _MOST_TIMED)]
    terminal.info(f"Timing {counted(len(timed), 'kind')} of run, for some seconds each.")
    with mock.patch.dict(os.environ, DDQN_CORES=str(sharing.cores if sharing else usable_cores())):
        settings = [asked.jobs[names[0]].settings for names in timed]
        costs = [cost_of(each, training_runtime(each)) for each in settings]
    rows = [
        [names[0] if asked.swept else each.env.name, str(len(names)), *_cells(each, cost)]
        for names, each, cost in zip(timed, settings, costs, strict=True)
    ]
    columns = ["run", ">seeds", ">frames", ">frames/s", ">training", ">evaluations"]
    terminal.info(
        aligned(Table("Each run", [*columns, ">frames/episode", ">memory", ">disk"], rows))
    )

    def total(figures: Iterable[float]) -> float:
        """Over all jobs. Those that were not timed count as the mean of the others."""
        summed = sum(x * len(names) for x, names in zip(figures, timed, strict=True))
        return summed * len(asked.jobs) / sum(map(len, timed))

    at_once, count = sharing.at_once if sharing else 1, len(asked.jobs)
    rounds, longest = -(-count // at_once), max(cost.seconds for cost in costs)
    seconds = max(total(cost.seconds for cost in costs) / count * rounds, longest)
    seconds += start * (1 if asked.launcher == "basic" else rounds)
    terminal.info(
        f"In all: about {duration(seconds)} for "
        f"{counted(count, 'run')}, {at_once} at a time on this machine, with "
        f"{format_bytes(at_once * max(cost.memory for cost in costs))} of memory "
        f"({format_bytes(free_memory())} is free) and "
        f"{format_bytes(total(cost.disk for cost in costs))} of disk.\n"
        "The frames of an episode, and so the evaluations' time, are a guess from random play."
    )
    if len(timed) < len(kinds):
        terminal.info(f"{len(kinds) - len(timed)} more kinds are taken to cost the mean of these.")
    if asked.searches:
        terminal.info("These are two corners of the search. Its other trials are not counted.")


def _kind_of(settings: Settings) -> str:
    return settings.model_dump_json(exclude={"seed"})


def _cells(settings: Settings, cost: Cost) -> list[str]:
    return [
        format_count(settings.schedule.frames),
        f"{cost.frames_per_second:,.0f}",
        duration(cost.training),
        duration(cost.evaluations),
        f"{cost.episode_frames:,.0f}",
        format_bytes(cost.memory),
        format_bytes(cost.disk),
    ]
