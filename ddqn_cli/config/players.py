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


def _rule_or_run(name: str) -> str:
    name = as_module(name)
    return os.path.relpath(name) if Path(name).is_absolute() else name  # a run folder holds none


RuleOrRun = Annotated[str, AfterValidator(_rule_or_run)]
