"""The keys of the commands that do not train."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ddqn_cli.config.fields import (
    Count,
    Device,
    EnvCount,
    Probability,
    Section,
    Seed,
    Threads,
)
from ddqn_cli.config.opponents import Opponents
from ddqn_cli.config.players import RuleOrRun
from ddqn_cli.config.settings import refuse_reward_keys
from ddqn_cli.errors import UsageError


class EvaluateSettings(Section):
    """The keys of `ddqn evaluate`."""

    episodes: Count = Field(ge=1)
    """The number of episodes to play."""
    num_envs: EnvCount
    """The environments that step together."""
    epsilon: Probability | None
    """The chance of a random action; `null` for the run's `eval.epsilon`."""
    seed: Seed
    """The seed of the episodes, which are never those of the run."""
    device: Device
    """As in training."""
    threads: Threads
    """As in training."""
    baseline: RuleOrRun | None
    """A rule, as `module:function`, or another run, which plays the same episodes."""
    output: str | None
    """A JSON file for the scores and the protocol."""
    video: str | None
    """A file for a recording of the first episode."""
    record: str | None
    """A CSV or Parquet file for the episodes, as a log that `data.path` reads."""
    q_values: bool
    """Draw the Q-values beside the recording or the window."""
    render: bool
    """Show the episodes in a window."""
    weights: Literal["latest", "best", "all"]
    """`latest`, `best`, or `all` for a curve over the checkpoints."""
    follow: bool
    """Play a live run's weights as it saves them, for a curve."""
    trust: bool
    """Allow the code and the environment variables that the weights name."""
    opponent: Opponents
    """Whom a two-player game's agent plays; `null` for the run's `eval.opponent`."""
    opening: Annotated[Count, Field(le=1000)] | None
    """The random moves that begin each game; `null` for the run's `eval.opening`."""
    env: dict[str, Any]
    """The `env` keys that differ from the run's evaluations. The screen size, the stack and the
    number of actions cannot."""

    @property
    def draws_curve(self) -> bool:
        return self.follow or self.weights == "all"

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.q_values and not (self.video or self.render):
            raise UsageError(
                "q_values=true is drawn beside play. Add video=FILE.mp4 or render=true."
            )
        if self.env.get("workers") and (self.video or self.render):
            raise UsageError(
                "video and render show an episode of this process. Leave out env.workers."
            )
        if self.record and (self.env.get("workers") or self.draws_curve):
            raise UsageError("record is for one set of weights, and for no env.workers.")
        refuse_reward_keys(self.env, "env")
        if self.draws_curve and (self.video or self.render or self.weights == "best"):
            raise UsageError(
                "weights=all and follow=true play many weights, and video, render and weights=best "
                "are for one. Leave one of them out."
            )
        if self.draws_curve and self.baseline:
            raise UsageError(
                "weights=all and follow=true play many weights, and baseline= is for one. To "
                "compare all along a run, train with eval.baseline."
            )
        return self


class ExplainSettings(Section):
    output: str | None = None
    leaves: Count = Field(12, ge=2, le=100)
    baseline: RuleOrRun | None = None
    episodes: Count = Field(30, ge=1)
    seed: Seed = 0
    weights: Literal["latest", "best"] = "latest"
    trust: bool = False
    env: dict[str, Any] = Field(default={})


class TuneSettings(Section):
    trials: Count = Field(16, ge=2, le=10_000)
    seeds: Count = Field(5, ge=2, le=1000)


class ReportSettings(Section):
    output: str | None = None
    baseline: str | None = None
    published: str = "auto"
    trust: bool = False


class PlaySettings(Section):
    seat: Literal["first", "second"] = "first"
    render: bool = False
    video: str | None = None
    seed: Seed | None = None
    trust: bool = False


class ExportSettings(Section):
    output: str | None = None
    trust: bool = False
