"""The one table of the places where a part can be plugged in.

A user's is a section of the settings with a `path` and `kwargs`. The checks, the code that must be
trusted, the columns of `metrics.csv` and the learner's parts all follow from this table.
"""

from typing import Any, NamedTuple


class Seam(NamedTuple):
    section: str
    in_update: bool  # the update runs it
    key: str | None = "path"  # within the section, that names the code; None for a part of ours
    learner_part: str | None = None  # the class of `agent.parts.Part` that the learner makes

    def code_in(self, settings: object) -> Any:
        """The import path or paths. An optimiser's `name` need not be one."""
        return getattr(getattr(settings, self.section), str(self.key).replace("name", "path"))


SEAMS = (
    Seam("model", in_update=True),
    Seam("loss", in_update=True, learner_part="ddqn_cli.agent.own_parts:OwnLoss"),
    Seam("transform", in_update=True, learner_part="ddqn_cli.agent.own_parts:OwnTransform"),
    Seam("aux", in_update=True, learner_part="ddqn_cli.agent.own_parts:OwnAuxiliary"),
    Seam("curiosity", in_update=True, key=None, learner_part="ddqn_cli.agent.curiosity:Curiosity"),
    Seam("optim", in_update=True, key="name"),
    Seam("explore", in_update=False),
    Seam("buffer", in_update=False),
    Seam("data", False, "teacher", "ddqn_cli.agent.conservative:Conservative"),
    Seam("callback", in_update=False),
)
