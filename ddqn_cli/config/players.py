"""A setting that names someone else to play: a rule of the user's own, or a run."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from ddqn_cli.config.fields import as_module


def names_rule(name: str) -> bool:
    """The spelling alone decides, so that no file on disk can change what needs trust."""
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name))


def rule_or_run(name: str) -> str:
    """A path becomes relative, since a run's files hold no absolute one."""
    name = as_module(name)
    path = Path(name).expanduser()
    return os.path.relpath(path) if path.is_absolute() and path.drive == Path.cwd().drive else name


RuleOrRun = Annotated[str, AfterValidator(rule_or_run)]
