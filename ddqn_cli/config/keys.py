"""The keys that each command takes, so that a mistyped one is refused before PyTorch loads."""

import re
from collections.abc import Sequence

from ddqn_cli.config.fields import keys_of, unknown_key
from ddqn_cli.config.overrides import GROUPS, OPEN_ENDED, split
from ddqn_cli.config.settings import (
    EnvSettings,
    EvaluateSettings,
    ExportSettings,
    ReportSettings,
    Settings,
)
from ddqn_cli.errors import UsageError

TRAIN_KEYS = [*keys_of(Settings), "run.dir", "trust", *GROUPS]
KEYS = {
    "train": [*TRAIN_KEYS, "launcher"],
    "resume": [*TRAIN_KEYS, "drop_replay"],
    "sequence": [*TRAIN_KEYS, "keep_replay"],
    "evaluate": [*keys_of(EvaluateSettings), *(f"env.{key}" for key in keys_of(EnvSettings))],
    "export": keys_of(ExportSettings),
    "report": keys_of(ReportSettings),
}
_FOR_HYDRA = re.compile(r"[+~]|hydra\b|[^=]*[@/][^=]*=")


def check_keys(verb: str, overrides: Sequence[str]) -> None:
    for override in overrides:
        key, _ = split(override)
        known = any(f"{each}.".startswith(f"{key}.") for each in KEYS[verb])
        if not (known or OPEN_ENDED.match(key) or _FOR_HYDRA.match(override)):
            raise UsageError(unknown_key(key, KEYS[verb]))
