"""`ddqn train --multirun`: check every job, run them in a folder each, and rank the variants."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ddqn_cli.commands.train import check_same
from ddqn_cli.config.compose import Composer, Plan
from ddqn_cli.config.settings import Settings
from ddqn_cli.config.units import counted
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.runs.directory import (
    is_live,
    is_run,
    locked,
    make_parent_folder,
)
from ddqn_cli.runs.recovery import recover_record
from ddqn_cli.runs.terminal import Terminal, command
from ddqn_cli.sweeps.job_files import FOLDER as JOBS_FOLDER
from ddqn_cli.sweeps.job_files import JobFiles, clear_job_files
from ddqn_cli.sweeps.launch import check_slurm, launch, share_machine
from ddqn_cli.training.build import dry_run

_SEARCH_FILES = ("optimization_results.yaml", "multirun.yaml")  # Hydra's plugins write these


def sweep(composer: Composer, plan: Plan, arguments: Sequence[str]) -> None:
    """`arguments` are those typed after `train`."""
    needs = _dry_run(plan)
    check_slurm(plan)
    sharing = share_machine(plan, needs) if plan.launcher == "joblib" else None
    asked = next(iter(plan.jobs.values())).folder
    folder = make_parent_folder(asked, "sweep")
    plan = _fitted(plan, folder)
    arguments = arguments if asked else [*arguments, f"run.dir={folder}"]

    terminal, again = Terminal(), command("train", *arguments)
    with locked(folder):
        clear_job_files(folder)
        if not plan.searches:
            terminal.info(f"A sweep of {counted(len(plan.jobs), 'job')}, in {folder}")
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
    _rank(folder, [files.run for files in jobs if is_run(files.run)], terminal)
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
    return str((env, settings.eval.env, settings.device, sizes, replay, optim, own))


def _fitted(plan: Plan, folder: Path) -> Plan:
    """The plan, with each job that the folder holds already under the name that it has there."""
    held = {}
    for run in filter(is_run, sorted(folder.glob("*/"))):
        if is_live(run):
            raise UsageError(f"{run} is in use by a live run. Wait for it to end, or stop it.")
        with suppress(UsageError):  # damage fails that job alone
            held[run.name] = recover_record(run)[0]
    if plan.searches:
        for name in _SEARCH_FILES:
            if (folder / name).exists() and not (folder / JOBS_FOLDER).exists():
                raise UsageError(f"A search may overwrite {folder / name}. Choose another run.dir.")
        return plan
    others = {
        record.settings.model_dump_json(): name
        for name, record in held.items()
        if name not in plan.jobs
    }
    earlier = {}
    for name, job in plan.jobs.items():
        if name in held:
            check_same(folder / name, held[name], job)
        elif others and (other := others.pop(job.settings.model_dump_json(), None)):
            earlier[name] = other
    jobs = {earlier.get(name, name): job for name, job in plan.jobs.items()}
    return plan._replace(jobs=jobs, earlier_names=earlier)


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
