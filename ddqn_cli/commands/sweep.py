"""`ddqn train --multirun`: check every job, run them in a folder each, and rank the settings."""

from collections.abc import Sequence
from pathlib import Path

from ddqn_cli.build import rehearse
from ddqn_cli.commands.launch import launch, share_machine
from ddqn_cli.commands.train import check_same, stamped
from ddqn_cli.compose import Composer, Plan
from ddqn_cli.errors import DdqnError, UsageError
from ddqn_cli.reports.reading import read_runs
from ddqn_cli.reports.study import Study
from ddqn_cli.reports.tables import as_text
from ddqn_cli.runs.directory import check_writable, is_run, locked, make_folder
from ddqn_cli.runs.recovery import recover_record
from ddqn_cli.runs.terminal import Terminal, command
from ddqn_cli.sweeps.tickets import Ticket, clear_tickets
from ddqn_cli.units import counted


def sweep(composer: Composer, plan: Plan, arguments: Sequence[str]) -> None:
    """`arguments` are those typed after `train`."""
    needs = _rehearse(plan)
    sharing = share_machine(plan, needs) if plan.launcher == "joblib" else None
    if folder := next(iter(plan.jobs.values())).folder:
        _check_folder(folder, plan)
        make_folder(folder)
    else:
        folder = make_folder(stamped("sweep"), unique=True)
        arguments = [*arguments, f"run.dir={folder}"]

    terminal, again = Terminal(), command("train", *arguments)
    with locked(folder):
        clear_tickets(folder)
        if not plan.searches:
            for name, job in plan.jobs.items():
                Ticket(folder, name).issue(job)
            terminal.say(f"A sweep of {counted(len(plan.jobs), 'job')}, in {folder}")
        try:
            launch(composer, plan, folder, sharing)
        except KeyboardInterrupt:
            if plan.launcher == "submitit":
                terminal.say(
                    "The jobs that were submitted go on, unless you end them with scancel."
                )
            terminal.say(f"To continue the whole sweep:\n  {again}")
            raise
        tickets = Ticket.all_of(folder)
    _rank(folder, [ticket.run for ticket in tickets if is_run(ticket.run)], terminal)
    _raise_failures(tickets, again)


def _rehearse(plan: Plan) -> list[int]:
    """Refuse what no machine could run. Returns the memory that each kind of job needs."""
    needs = {}
    for name, job in plan.jobs.items():
        if (kind := job.settings.model_copy(update={"seed": 0}).model_dump_json()) not in needs:
            try:
                needs[kind] = rehearse(job.settings)
            except UsageError as error:
                raise UsageError(f"Job {name}: {error}") from None
    return list(needs.values())


def _check_folder(folder: Path, plan: Plan) -> None:
    check_writable(folder, "run.dir")
    if is_run(folder):
        raise UsageError(f"{folder} holds a single run. Give the sweep another run.dir.")
    for name, job in plan.jobs.items():
        if is_run(run := folder / name):
            try:
                saved = recover_record(run)[0].settings
            except UsageError:
                continue  # damage fails that job alone
            check_same(run, saved, job.settings)


def _rank(folder: Path, folders: Sequence[Path], terminal: Terminal) -> None:
    runs, skipped = read_runs(folders, within=folder)
    if runs:
        terminal.say(f"\n{as_text(Study(runs, skipped))}\nNext:\n  {command('report', folder)}")


def _raise_failures(tickets: Sequence[Ticket], again: str) -> None:
    outcomes = {ticket.name: ticket.outcome() for ticket in tickets}
    failed = {name: each for name, each in outcomes.items() if each is None or each.status}
    if not failed:
        return
    lines = [f"{len(failed)} of {counted(len(tickets), 'job')} did not finish:"]
    for name, outcome in failed.items():
        lines.append(
            f"  {name}: {outcome.message.splitlines()[0] if outcome else 'It was stopped.'}"
        )
    lines.append(f"To try those again:\n  {again}")
    mistaken = all(each and each.status == UsageError.exit_status for each in failed.values())
    raise (UsageError if mistaken else DdqnError)("\n".join(lines))
