"""The keys that can be typed, so that a mistyped one is refused before PyTorch loads."""

import re
from collections.abc import Sequence

from ddqn_cli.config import options, settings
from ddqn_cli.config.fields import Role, keys_of, keys_with, unknown_key
from ddqn_cli.config.overrides import GROUPS, OPEN_ENDED, split
from ddqn_cli.errors import UsageError

RESUMABLE = keys_with(Role.RESUMABLE, settings.Settings)
_OF_ENV = [f"env.{key}" for key in keys_of(settings.EnvSettings)]
_BESIDES_FIELDS = {
    "Settings": ["run.dir", "run.label", "trust", *GROUPS],
    "EvaluateSettings": _OF_ENV,
    "ExplainSettings": _OF_ENV,
}
_FOR_HYDRA = re.compile(r"[+~]|hydra\b|[^=]*[@/][^=]*=")


def typable_keys(class_name: str) -> list[str]:
    """For a command whose settings are that class of `options`, or `Settings`."""
    kind = getattr(options, class_name, settings.Settings)
    return [*keys_of(kind), *_BESIDES_FIELDS.get(class_name, [])]


def check_keys(overrides: Sequence[str], known: list[str]) -> None:
    for override in overrides:
        key, _ = split(override)
        is_known = any(f"{each}.".startswith(f"{key}.") for each in known)
        if not (is_known or OPEN_ENDED.match(key) or _FOR_HYDRA.match(override)):
            raise UsageError(unknown_key(key, known))
