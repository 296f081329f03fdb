"""`ddqn train --multirun`: check every job, run them in a folder each, and rank the variants."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from ddqn_cli.commands.train import continued_settings
from ddqn_cli.config.compose import Composer, Plan
from ddqn_cli.config.jobs import Job
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import counted
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.files import SEAL, is_as_sealed, numbered, rename, sealed, write_atomically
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
from ddqn_cli.sweeps.folders import arrange, moved
from ddqn_cli.sweeps.job_files import JobFiles, JobList, clear_job_files, list_file
from ddqn_cli.sweeps.launch import check_slurm, launch, share_machine
from ddqn_cli.sweeps.processes import ParallelRunner
from ddqn_cli.training.baseline import baseline_of
from ddqn_cli.training.build import dry_run

_RESULTS_FILE = "optimization_results.yaml"  # which Hydra's search plugins write


def sweep(composer: Composer, plan: Plan, arguments: Sequence[str]) -> None:
    """`arguments` are those typed after `train`."""
    sharing = prepare(plan)
    asked = next(iter(plan.jobs.values())).folder
    folder = make_parent_folder(asked, "sweep")
    again = command("train", *arguments, *([] if asked else [f"run.dir={folder}"]))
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
    """`again` is the command that continues the sweep. If it `arranges`, it finds the folders."""
    terminal = Terminal()
    jobs, held, waiting = train_jobs(composer, plan, folder, sharing, again, arranges)
    runs = dict.fromkeys([*(files.run for files in jobs), *(folder / name for name in held)])
    _rank(folder, list(filter(is_run, runs)), terminal)
    unfinished = {*waiting, *(name for name, run in held.items() if run.status != "finished")}
    if others := unfinished - {files.name for files in jobs}:
        terminal.info(
            f"Earlier commands left {counted(len(others), 'job')} unfinished. For all of them:\n"
            f"  {command('resume', folder)}"
        )
    raise_failures(jobs, again)


def with_jobs(plan: Plan, jobs: dict[str, Job]) -> Plan:
    """The launcher only counts these jobs off. Their settings reach them through the job list."""
    launcher = [word for word in plan.grid[0] if word.startswith("launcher=")]  # a worker needs it
    return plan._replace(
        jobs=jobs,
        swept=("job",),
        most_at_once=len(jobs),
        grid=[[*launcher, f"+job={index}"] for index in range(len(jobs))],
        folders={f"job={index}": name for index, name in enumerate(jobs)},
    )


def train_jobs(
    composer: Composer,
    plan: Plan,
    folder: Path,
    sharing: ParallelRunner | None,
    again: str,
    arranges: bool,
) -> tuple[list[JobFiles], dict[str, RunRecord], dict[str, RunRecord]]:
    """Returns the jobs that have had their turn, and those that had begun or waited before."""
    terminal, held = Terminal(), held_runs(folder)
    with locked(folder), _keeping_results(folder) if plan.searches else nullcontext():
        listed = JobList(folder)
        waiting, gone = waiting_jobs(folder, listed, held)
        if not plan.searches:
            # A job that ended and has no run was refused or deleted, and gives up its name.
            known = held | {
                x: job for x, job in waiting.items() if not JobFiles(folder, x).result()
            }
            plan = _take_over(folder, arrange(plan, known) if arranges else plan, known)
            for mismatch in mismatches(plan, held):
                terminal.warn(f"The new jobs will not compare with the old: {mismatch}.")
        clear_job_files(folder)
        if not plan.searches:
            listed.update(plan.jobs, plan.launcher, gone)
            terminal.info(f"A sweep of {counted(len(plan.jobs), 'job')}, in {folder}")
        try:
            launch(composer, plan, folder, sharing, _frames_left(plan, held))
        except KeyboardInterrupt:
            if plan.launcher == "submitit":
                terminal.info(
                    "The jobs go on, unless you scancel them. Let them leave the queue first."
                )
            terminal.info(f"To continue the whole sweep:\n  {again}")
            raise
        jobs = [JobFiles(folder, name) for name in sorted(plan.jobs)]
        jobs = JobFiles.all_of(folder) if plan.searches else jobs
    return jobs, held, waiting


def _dry_run(plan: Plan) -> list[int]:
    """Refuse what no machine could run. Returns the memory that each kind of job needs."""
    needs = {}
    for name, job in plan.jobs.items():
        if (kind := _dry_run_key(job.settings)) not in needs:
            try:
                needs[kind] = dry_run(job.settings)
                baseline_of(job.settings)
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
        (
            env,
            settings.eval.env,
            settings.eval.baseline,
            settings.asked_device,
            sizes,
            replay,
            optim,
            own,
            settings.log.trackers,
        )
    )


def held_runs(folder: Path) -> dict[str, RunRecord]:
    held = {}
    for run in filter(is_run, sorted(folder.glob("*/"))):
        if is_live(run):
            raise UsageError(f"{run} is in use by a live run. Wait for it to end, or stop it.")
        with suppress(UsageError):  # damage fails that job alone
            held[run.name] = recover_record(run)[0]
    return held


def waiting_jobs(
    folder: Path, listed: JobList, held: dict[str, RunRecord]
) -> tuple[dict[str, RunRecord], set[str]]:
    """The listed jobs that have not begun, and the names of those whose folders were renamed."""
    lacking = {name: listed.record(name) for name in listed.names if name not in held}
    gone = moved(lacking, {name: held[name] for name in held.keys() - set(listed.names)})
    return {name: job for name, job in lacking.items() if name not in gone}, gone


@contextmanager
def _keeping_results(folder: Path) -> Iterator[None]:
    """A search plugin overwrites its results. So a file that someone has edited makes way."""
    file = folder / _RESULTS_FILE
    if file.exists() and not is_as_sealed(file):
        rename(file, kept := next(each for each in numbered(file) if not each.exists()))
        Terminal().info(f"Kept {file} as {kept}.")
    yield
    if file.exists() and not is_as_sealed(file):
        write_atomically(file, sealed(file.read_bytes() + f"# {SEAL}\n".encode()))


def _take_over(folder: Path, plan: Plan, known: dict[str, RunRecord]) -> Plan:
    """Jobs that the sweep knows go on with their own settings, or are refused before any starts."""
    jobs = dict(plan.jobs)
    for name in (name for name in jobs if name in known):
        job = jobs[name]
        try:
            settings = continued_settings(folder / name, known[name], job, extends=True)
        except UsageError:
            if is_run(folder / name):
                raise
            raise UsageError(
                f"{folder} still has to run the job {name}, with other settings than these. "
                f"Choose another run.dir, or to forget such jobs, delete {list_file(folder)}."
            ) from None
        jobs[name] = job._replace(settings=settings)
    return plan._replace(jobs=jobs)


def _frames_left(plan: Plan, held: dict[str, RunRecord]) -> dict[str, range]:
    left = {}
    for name, job in () if plan.searches else plan.jobs.items():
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


def raise_failures(jobs: Sequence[JobFiles], again: str) -> None:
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
