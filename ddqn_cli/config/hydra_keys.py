"""Hydra's own keys. Each one is either honoured or refused, whether it is typed or in a file."""

import re
from collections.abc import Mapping
from typing import Any

from ddqn_cli.errors import UsageError

_ALWAYS = re.compile(r"hydra\.(mode|searchpath)")
_IN_SWEEPS = re.compile(r"hydra[./](launcher|sweeper|job\.env_set)\b")
_FOLDERS = re.compile(r"hydra\.(run|sweep)\.")
# These values ask for what ddqn does anyway.
_AS_IT_IS = {
    "hydra.job.chdir": (False,),
    "hydra.output_subdir": (None,),
    "hydra/launcher": ("basic",),
    "hydra/sweeper": ("basic",),
    "hydra/hydra_logging": ("none", "disabled"),
    "hydra/job_logging": ("none", "disabled"),
    "hydra/callbacks": (None,),
    **dict.fromkeys(["hydra/output", "hydra/help", "hydra/hydra_help", "hydra/env"], ("default",)),
}


def check_hydra_keys(given: Mapping[str, Any], is_sweep: bool) -> None:
    for key, value in given.items():
        if not re.match(r"hydra[./]", key) or _ALWAYS.match(key) or value in _AS_IT_IS.get(key, ()):
            continue
        if _FOLDERS.match(key):
            raise UsageError(f"{key}={value} has no effect here. Use run.dir, for a sweep too.")
        if not _IN_SWEEPS.match(key):
            raise UsageError(f"{key}={value} has no effect on ddqn. Leave it out.")
        if not is_sweep:
            raise UsageError(f"{key}={value} is for the jobs of a sweep. Add --multirun.")
