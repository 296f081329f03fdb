"""`ddqn train --multirun`: check every job, run them in a folder each, and rank the variants."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ddqn_cli.commands.train import continued_settings
from ddqn_cli.config.compose import Composer, Plan
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import counted
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.files import rename
from ddqn_cli.runs.directory import (
    RunRecord,
    is_live,
    is_run,
    locked,
    make_parent_folder,
)
from ddqn_cli.runs.recovery import recover_record
from ddqn_cli.runs.terminal import Terminal, command
from ddqn_cli.sweeps.comparability import mismatches
from ddqn_cli.sweeps.estimate import estimating
from ddqn_cli.sweeps.folders import arrange
from ddqn_cli.sweeps.job_files import FOLDER as JOBS_FOLDER
from ddqn_cli.sweeps.job_files import JobFiles, JobList, clear_job_files
from ddqn_cli.sweeps.launch import check_slurm, launch, share_machine
from ddqn_cli.sweeps.processes import ParallelRunner
from ddqn_cli.training.build import dry_run

_SEARCH_FILES = ("optimization_results.yaml", "multirun.yaml")  # Hydra's plugins write these


def sweep(composer: Composer, plan: Plan, arguments: Sequence[str]) -> None:
    """`arguments` are those typed after `train`."""
    sharing = prepare(plan)
    asked = next(iter(plan.jobs.values())).folder
    folder = make_parent_folder(asked, "sweep")
    again = command("train", *arguments, *([] if asked else [f"run.dir={folder}"]))
    if plan.searches:
        _check_search_files(folder)
    run_jobs(composer, plan, folder, sharing, again, arranges=not plan.searches)


def prepare(plan: Plan) -> ParallelRunner | None:
    """Refuse what cannot run. Returns how jobs that run side by side share the machine."""
    needs = _dry_run(plan)
    check_slurm(plan)
    return share_machine(plan, needs) if plan.launcher == "joblib" else None


def run_jobs(
    composer: Composer,
    plan: Plan,
    folder: Path,
    sharing: ParallelRunner | None,
    again: str,
    arranges: bool,
) -> None:
    """`again` is the command that continues the sweep. If it `arranges`, folders may be renamed."""
    terminal, held = Terminal(), held_runs(folder)
    with locked(folder), ExitStack() as stack:
        if not plan.searches:
            plan, moves = arrange(plan, held) if arranges else (plan, {})
            held = _take_over(folder, plan, held, moves, terminal)
        clear_job_files(folder)
        if not plan.searches:
            JobList.write(folder, plan.jobs, plan.launcher)
            terminal.info(f"A sweep of {counted(len(plan.jobs), 'job')}, in {folder}")
            at_once = sharing.at_once if sharing else 1 if plan.launcher == "basic" else None
            stack.enter_context(estimating(folder, _frames_left(plan, held), at_once))
        try:
            launch(composer, plan, folder, sharing)
        except KeyboardInterrupt:
            if plan.launcher == "submitit":
                terminal.info(
                    "The jobs go on, unless you scancel them. Let them leave the queue first."
                )
            terminal.info(f"To continue the whole sweep:\n  {again}")
            raise
        jobs = [JobFiles(folder, name) for name in sorted(plan.jobs)]
        jobs = JobFiles.all_of(folder) if plan.searches else jobs
    runs = dict.fromkeys([*(files.run for files in jobs), *(folder / name for name in held)])
    _rank(folder, list(filter(is_run, runs)), terminal)
    _raise_failures(jobs, again)


def _dry_run(plan: Plan) -> list[int]:
    """Refuse what no machine could run. Returns the memory that each kind of job needs."""
    needs = {}
    for name, job in plan.jobs.items():
        if (kind := _dry_run_key(job.settings)) not in needs:
            try:
                needs[kind] = dry_run(job.settings)
            except UsageError as error:
                raise UsageError(f"Job {name}: {error}") from None
    return list(needs.values())


def _dry_run_key(settings: Settings) -> str:
    """What a dry run depends on. Atari games all pass it alike, unless evaluations change one."""
    agent, buffer = settings.agent, settings.buffer
    env = vars(settings.env) | ({} if settings.eval.env else {"game": None})
    sizes = agent.head, agent.atoms, agent.quantiles, agent.dueling, agent.noisy, agent.batch_size
    replay = buffer.capacity, buffer.store, settings.schedule.frames, settings.init.replay
    optim = settings.optim.name, settings.optim.kwargs
    own = [vars(getattr(settings, key.partition(".")[0])) for key in settings.own_code.values()]
    own.append(vars(settings.model))
    return str(
        (env, settings.eval.env, settings.device, sizes, replay, optim, own, settings.log.trackers)
    )


def held_runs(folder: Path) -> dict[str, RunRecord]:
    held = {}
    for run in filter(is_run, sorted(folder.glob("*/"))):
        if is_live(run):
            raise UsageError(f"{run} is in use by a live run. Wait for it to end, or stop it.")
        with suppress(UsageError):  # damage fails that job alone
            held[run.name] = recover_record(run)[0]
    return held


def _check_search_files(folder: Path) -> None:
    for name in _SEARCH_FILES:
        if (folder / name).exists() and not (folder / JOBS_FOLDER).exists():
            raise UsageError(f"A search may overwrite {folder / name}. Choose another run.dir.")


def _take_over(
    folder: Path, plan: Plan, held: dict[str, RunRecord], moves: dict[str, str], terminal: Terminal
) -> dict[str, RunRecord]:
    """Check the runs that are there, and only then rename them. Returns them by their new names."""
    renamed: dict[str, RunRecord] = {}
    for name, record in held.items():
        target = moves.get(name, name)
        if target in renamed or (target != name and (folder / target).exists()):
            raise UsageError(
                f"With these jobs, {folder / name} is to be called {target}, and that name is "
                "taken. Move one of the two out of the sweep, or choose another run.dir."
            )
        if job := plan.jobs.get(target):
            settings = continued_settings(folder / name, record, job, extends=True)
            plan.jobs[target] = job._replace(settings=settings)
        renamed[target] = record
    for mismatch in mismatches(plan, renamed):
        terminal.warn(f"The new jobs will not compare with the old: {mismatch}.")
    for name, target in moves.items():
        rename(folder / name, folder / target)
    if moves:
        name, target = next(iter(moves.items()))
        terminal.info(
            f"Renamed {counted(len(moves), 'folder')} after the keys that now tell the jobs apart, "
            f"such as {name} to {target}."
        )
    return renamed


def _frames_left(plan: Plan, held: dict[str, RunRecord]) -> dict[str, range]:
    left = {}
    for name, job in plan.jobs.items():
        record = held.get(name)
        frames = range(record.frames if record else 0, job.settings.schedule.frames)
        if frames and not (record and record.reason not in (None, "schedule.frames")):
            left[name] = frames
    return left


def _rank(folder: Path, folders: Sequence[Path], terminal: Terminal) -> None:
    # Only now, so that the first job does not wait for SciPy.
    from ddqn_cli.reports.reading import read_runs
    from ddqn_cli.reports.study import Study
    from ddqn_cli.reports.tables import as_text

    runs, skipped = read_runs(folders, within=folder)
    if runs:
        terminal.info(f"\n{as_text(Study(runs, skipped))}\nNext:\n  {command('report', folder)}")


def _raise_failures(jobs: Sequence[JobFiles], again: str) -> None:
    results = {files.name: files.result() for files in jobs}
    failed = {name: each for name, each in results.items() if each is None or each.status}
    if not failed:
        return
    lines = [f"{len(failed)} of {counted(len(jobs), 'job')} did not finish:"]
    for name, result in failed.items():
        lines.append(f"  {name}: {result.message.splitlines()[0] if result else 'It was stopped.'}")
    lines.append(f"To try those again:\n  {again}")
    mistaken = all(each and each.status == UsageError.exit_status for each in failed.values())
    raise (UsageError if mistaken else DdqnError)("\n".join(lines))
