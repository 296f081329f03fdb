import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from ddqn_cli.runs.weights import read_weights, write_weights
from tests.support import GYM, SMOKE, column, contents, ddqn, network, results, rows


class Sign(gym.Env):
    """Pays for naming the sign that it shows, and never ends."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        reward = float(action == self._sign)
        return self._show(), reward, False, False, {}

    def _show(self):
        self._sign = int(self.np_random.integers(2))
        return np.array([2 * self._sign - 1], np.float32)


class Again(Sign):
    pass


FIRST, SECOND = f"{__name__}:Sign", f"{__name__}:Again"
KEYS = [key for key in GYM if key != "env=gym"]
KEYS += ["env.max_episode_frames=10", "schedule.warmup=200", "run.dir=chain"]
SEQUENCE = ["sequence", f"{FIRST}@400", f"{SECOND}@600", *KEYS]
RUNS = [f"{n}-{task.replace(':', '-')}" for n, task in enumerate((FIRST, SECOND), start=1)]
CHAIN = Path("chain")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequence") / "chain"
    assert ddqn(*SEQUENCE, f"run.dir={folder}") == 0
    return folder


@pytest.fixture
def chain(whole):
    return shutil.copytree(whole, CHAIN)


def learned(run):
    return {name: x for name, x in network(run).items() if not name.startswith("input.")}


def test_each_game_has_its_budget_and_exploration_and_all_are_scored_after_each(capsys):
    keys = [*SMOKE, "eval.episodes=1", "eval.every=0", "schedule.update_every=0", "run.dir=chain"]
    assert ddqn("sequence", "pong@400", "breakout@600", *keys, "env.max_episode_frames=80") == 0
    first, second = CHAIN / "1-pong", CHAIN / "2-breakout"
    assert [list(row.values())[:4] for row in rows(CHAIN, "sequence")] == [
        *(["1", "pong", "400", task] for task in ("pong", "breakout")),
        *(["2", "breakout", "1000", task] for task in ("pong", "breakout")),
    ]
    assert learned(second) == learned(first)
    assert column(second, "metrics", "epsilon")[0] == 1
    assert column(second, "metrics", "buffer_size")[0] < 2 * 200 / 4
    *_, last, legend = capsys.readouterr().out.splitlines()
    assert (last.split()[:2], last.count("*"), "cap" in legend) == (["2", "breakout"], 2, True)


def test_typed_again_it_continues_exactly_and_then_changes_nothing(stop_at, capsys):
    command = [*SEQUENCE, "keep_replay=true"]
    assert ddqn(*command, "run.dir=whole") == 0
    assert column(Path("whole", RUNS[1]), "metrics", "buffer_size")[0] >= 400 + 200
    stop_at(480, *command)
    assert "To continue the whole sequence" in capsys.readouterr().out
    moved = CHAIN.rename("moved")
    assert ddqn(*command, "run.dir=moved") == 0
    assert rows(moved, "sequence") == rows(Path("whole"), "sequence")
    assert results(moved / RUNS[1]) == results(Path("whole", RUNS[1]))

    before = contents(moved)
    assert ddqn(*command, "run.dir=moved") == 0
    assert ddqn(*SEQUENCE, "run.dir=moved") == 2
    assert contents(moved) == before


def test_noise_starts_afresh_and_a_last_run_that_is_made_again_is_scored_again(stop_at):
    command = ["sequence", f"{FIRST}@400", *KEYS, "agent.noisy=true"]
    assert ddqn(*command, f"{SECOND}@320") == 0
    shutil.rmtree(CHAIN / RUNS[1])
    stop_at(8, *command, f"{SECOND}@280")  # in warm-up, so nothing is learned
    first, second = (learned(CHAIN / name) for name in RUNS)
    assert ddqn(*command, f"{SECOND}@280") == 0
    assert column(CHAIN, "sequence", "frames") == [400, 400, 680, 680]
    assert [first[name] != second[name] for name in first] == ["sigma" in name for name in first]


def test_later_weights_are_not_listed_under_the_frames_of_an_extended_stage(chain, capsys):
    assert ddqn("resume", chain / RUNS[0], "schedule.frames=480", "trust=true") == 0
    longer = [word.replace("@400", "@480") for word in SEQUENCE]
    assert (ddqn(*longer), ddqn(*longer)) == (2, 2)
    assert f"move away {chain / RUNS[1]}" in capsys.readouterr().err
    assert column(chain, "sequence", "frames") == [400, 400, 1000, 1000]
    (chain / RUNS[1]).rename("old")
    assert ddqn(*longer) == 0
    assert column(chain, "sequence", "frames") == [480, 480, 1080, 1080]


def test_an_earlier_task_is_scored_in_the_units_in_which_it_was_learned(chain):
    first, second = (read_weights(chain / run / "weights/latest.safetensors") for run in RUNS)
    scaling = {key: x * 0 for key, x in first.network.items() if key.startswith("input.")}
    write_weights(second.model_copy(update={"network": first.network | scaling}))
    for name in ("sequence.json", "sequence.csv"):
        (chain / name).unlink()
    assert ddqn(*SEQUENCE) == 0
    first_on_first, first_on_second, on_first, blind = column(chain, "sequence", "mean")
    assert on_first == first_on_first == first_on_second != blind


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("pong", "two tasks or more"),
        ("cartpole Acrobot-v1", "other observations"),
        ("pong breakout env.full_action_space=false", "other actions"),
        ("pong brekout", "Did you mean breakout"),
        ("pong@soon breakout", "schedule.frames"),
    ],
)
def test_a_chain_that_cannot_run_is_refused_before_it_begins(words, message, capsys):
    assert ddqn("sequence", *words.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("outputs").exists()


@pytest.mark.parametrize("name", ["sequence.csv", "sequence.json"])
def test_an_edited_file_is_not_overwritten(name, chain, capsys):
    (chain / name).write_text((chain / name).read_text().replace("1000", "1001"))
    before = contents(chain)
    assert ddqn(*SEQUENCE) == 2
    assert "edited" in capsys.readouterr().err
    assert contents(chain) == before


def test_a_users_table_is_not_overwritten(capsys):
    Path("sequence.csv").write_text("mine")
    assert ddqn(*SEQUENCE, "run.dir=.") == 2
    assert "would overwrite sequence.csv" in capsys.readouterr().err
