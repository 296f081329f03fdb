"""The training loop."""

from ddqn_cli.training.dqn import Dqn
from ddqn_cli.training.run import Run
from ddqn_cli.training.source import Source


def train(agent: Dqn, source: Source, run: Run) -> str:
    """Returns why the run ended."""
    while not (reason := run.stop_reason()):
        source.start(agent.act)  # the environments may step from here on
        agent.learn(until=agent.frames + source.frames_per_step)
        transitions, episodes = source.finish()
        agent.store(transitions)
        run.after_step(episodes)  # log, call back, save and evaluate
    return reason
