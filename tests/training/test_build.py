from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.seeding import RngStream
from ddqn_cli.training.build import open_experiment
from ddqn_cli.training.runtime import training_runtime
from tests.support import settings_for


def test_the_random_streams_keep_their_numbers():
    assert {name: stream.value for name, stream in RngStream.__members__.items()} == {
        "NETWORK": 0,
        "LANES": 1,
        "ACTOR": 2,
        "REPLAY": 3,
        "PERIODIC_EVALUATION": 4,
        "EVALUATE_COMMAND": 5,
        "LEARNER": 6,
        "CALLBACKS": 7,
        "GLOBALS": 8,
        "RANDOM_PLAY": 9,
        "TEACHER": 20,
        "RATING": 30,
    }


def test_seed_0_draws_what_it_always_has():
    """No CPU rounds these, so they hold on every machine and across releases."""
    keys = [
        "buffer=uniform",
        "env.num_envs=2",
        "agent.random_hold=4",
        "agent.hold_exponent=2",
        "agent.n_step=1",
        "agent.curiosity=0",
    ]
    settings = settings_for("env=cartpole", "device=cpu", "threads=1", *keys)
    with open_experiment(settings, training_runtime(settings), (), Terminal()) as experiment:
        source, agent, actions = experiment.source, experiment.agent, []
        seeds = [lane["seed"] for lane in source.state_dict()["lanes"].values()]
        for _ in range(8):
            source.start(agent.act)
            agent.store(transitions := source.finish()[0])
            actions.append(transitions.action.tolist())
        slots = agent.replay.sample(6, n_step=1, gamma=0.9, beta=1).slot.tolist()
    assert seeds == [6246038554070098266, 2241157181836120544]
    assert actions == [[1, 1], [1, 1], [0, 1], [0, 1], [0, 1], [1, 1], [1, 1], [1, 0]]
    assert slots == [12, 5, 4, 7, 2, 6]
