"""A run's name, as others may see it."""

import re

from ddqn_cli.config.secrets import masked


def without_secrets(text: str) -> str:
    """A folder's name may spell out a secret, as those did that release 0.2.0 gave to jobs."""
    return re.sub(
        r"([\w.]+)=([^,/\\\s]+)", lambda word: f"{word[1]}={masked(word[1], word[2])}", text
    )
