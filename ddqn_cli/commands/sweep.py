"""`ddqn train --multirun`: a folder for each job, inside one for the sweep."""

import hashlib
import sys
from collections.abc import Sequence
from urllib.parse import quote

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from ddqn_cli.commands.train import stamped, train
from ddqn_cli.compose import Composer, Job, job_of
from ddqn_cli.errors import DdqnError, Stopped, UsageError
from ddqn_cli.overrides import split
from ddqn_cli.runs.directory import check_writable, is_run, make_folder
from ddqn_cli.runs.terminal import command

_LONGEST_NAME = 120
_AS_TYPED = {"True": "true", "False": "false", "None": "null"}


def sweep(composer: Composer, jobs: Sequence[Job], arguments: Sequence[str]) -> None:
    """Run `jobs`, which have passed their checks. `arguments` are those typed after `train`."""
    if folder := jobs[0].folder:
        check_writable(folder, "run.dir")
        if is_run(folder):
            raise UsageError(f"{folder} holds a single run. Give the sweep another run.dir.")
    else:
        folder = make_folder(stamped("sweep"), unique=True)
        arguments = [*arguments, f"run.dir={folder}"]
    swept = composer.swept_keys()
    OmegaConf.register_new_resolver("ddqn_job", lambda typed: _job_name(typed, swept), replace=True)
    scores: dict[str, str] = {}

    def task(config: DictConfig) -> float | None:
        hydra = HydraConfig.get()
        run = folder / hydra.sweep.subdir
        print(f"\nJob {hydra.job.num + 1} of {len(jobs)}: {run.name}", flush=True)
        try:
            score = train(
                job_of(config, hydra.runtime.choices["recipe"])._replace(folder=run)
            ).score
        except Exception as error:
            scores[run.name] = "failed"
            print(f"Job {run.name} failed: {error}", file=sys.stderr, flush=True)
            raise
        scores[run.name] = "finished" if score is None else f"{score:.1f}"
        return score

    try:
        composer.sweep(folder, "${ddqn_job:${hydra.overrides.task}}", task)
    except Stopped:
        print(f"To continue the whole sweep:\n  {command('train', *arguments)}")
        raise
    except DdqnError as error:
        failed = ", ".join(name for name, score in scores.items() if score == "failed")
        failure = UsageError if isinstance(error, UsageError) else DdqnError
        raise failure(f"These jobs failed, for the reasons above: {failed}") from None
    finally:
        if len(scores) == len(jobs):
            print(f"\nScores in {folder}:")
            print("\n".join(f"  {score:>10}  {name}" for name, score in scores.items()))


def _job_name(overrides: Sequence[str], swept: Sequence[str]) -> str:
    """What sets a job apart, in characters that any file system takes."""
    pairs = [
        f"{key}={_AS_TYPED.get(text, text)}" for key, text in map(split, overrides) if key in swept
    ]
    name = quote(",".join(pairs), safe="=,+[]")
    if len(name) > _LONGEST_NAME:
        return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name or "job"
