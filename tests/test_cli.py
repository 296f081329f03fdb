import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ddqn_cli.commands.help import OVERVIEW
from ddqn_cli.commands.registry import COMMANDS, keys_of_verb
from tests.support import SMOKE, ddqn


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("env=pnog", "Did you mean pong?"),
        ("env=joust", "cannot run joust"),
        ("pong", "key=value"),
        ("agent.gama=0.9", "Did you mean agent.gamma?"),
        ("+agent.gama=0.9", "Did you mean agent.gamma?"),
        ("lr=0.1", "Did you mean optim.lr?"),
        ("eval.env.stiky_prob=0.1", "Did you mean eval.env.sticky_prob?"),
        ("recipe=dubble_dqn", "Did you mean double_dqn?"),
        ("agent.gamma=1.5", "agent.gamma=1.5"),
        ("optim.lr=nan", "optim.lr=nan"),
        ("optim.lr=true", "expected a number"),
        ("schedule.frames=1,000", "without commas"),
        ("schedule.frames=10%", "expected frames"),
        ("schedule.warmup=5k", "no update would run"),
        ("schedule.frames=400", "before the first update, at 416 frames"),
        ("schedule.update_every=5000", "no update would run"),
        ("eval.env.clip_rewards=false", "acts on learning alone"),
        ("hydra.job.chdir=true", "has no effect"),
        ("schedule.stop_score=3 eval.every=0", "eval.every=0"),
        ("eval.episodes=0", "both 0"),
        ("env.screen_size=10", "Raise env.screen_size to"),
        ("eval.env.screen_size=84", "Use the same value"),
        ("eval.env.full_action_space=true", "other actions"),
        ("buffer.capacity=20", "too small for env.num_envs=2"),
        ("buffer.capacity=1e12", "(buffer.capacity=1,000,000M) needs 20,000.0 GB"),
        ("model.hidden=[1000000,1000000]", "model.hidden"),
        ("cuda_graphs=auto", "expected true or false"),
        ("model.hidden=64", "square brackets"),
        ("model.convs=[[8,3]]", "[channels, kernel, stride]"),
        ("device=cuda:99", "no such GPU"),
        ("optim.name=Adamm", "Did you mean Adam?"),
        ("optim.name=LBFGS", "cannot train a DQN"),
        ("optim.kwargs.beta=0.9", "Did you mean betas?"),
        ("optim.kwargs.betas=[2,2]", "AdamW refuses"),
        ("init.weights=nowhere", "does not exist"),
        ("seed=[", "Cannot read seed=["),
        (f"run.dir={__file__}/run", "is not a folder"),
        ("seed=1,2 agent.gamma=0.5,7 --multirun", "agent.gamma=7"),
        ("hydra.run.dir=x", "Use run.dir"),
        ("--config-dir nowhere", "is not a folder"),
        ("--config-name nothing", "no .yaml or .yml file nothing"),
    ],
)
def test_a_mistake_gets_a_short_message_before_anything_is_written(typed, message, capsys):
    assert ddqn("train", *SMOKE, *typed.split()) == 2
    error = capsys.readouterr().err
    assert message in error
    assert len(error.splitlines()) <= 3
    assert not list(Path().iterdir())


def test_help_takes_a_command(capsys):
    assert ddqn("help", "export") == 0
    assert "usage: ddqn export" in capsys.readouterr().out


@pytest.mark.parametrize("verb", COMMANDS)
def test_every_command_has_its_function_and_its_place_in_the_overview(verb):
    assert callable(pkgutil.resolve_name(COMMANDS[verb].function))
    assert f"ddqn {verb} " in OVERVIEW
    assert bool(keys_of_verb(verb)) == bool(COMMANDS[verb].settings)


def test_the_help_of_resume_lists_what_may_change(capsys):
    assert ddqn("help", "resume") == 0
    assert "schedule.stop_score, eval.every" in " ".join(capsys.readouterr().out.split())


def test_an_unknown_command_names_the_nearest(capsys):
    assert ddqn("trian") == 2
    assert "Did you mean train?" in capsys.readouterr().err


def test_flags_may_stand_between_overrides(capsys):
    assert ddqn("train", "seed=3", "--cfg", "job", "env=Boxing") == 0
    shown = yaml.safe_load(capsys.readouterr().out)
    assert (shown["seed"], shown["env"]["game"]) == (3, "boxing")


@pytest.mark.parametrize(
    ("topic", "choice"), [("games", "qbert"), ("recipes", "double_dqn"), ("models", "nature")]
)
def test_list_begins_each_line_with_a_choice(topic, choice, capsys):
    assert ddqn("list", topic) == 0
    assert choice in [line.split()[0] for line in capsys.readouterr().out.splitlines()]


def test_help_lists_and_mistakes_do_not_load_torch():
    program = """
import sys
from ddqn_cli.cli import main
TYPED = ["--help", "--version", "list", "train sede=1", "train agent.gamma=2"]
statuses = [main(words) for words in map(str.split, TYPED)]
print(statuses, "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.endswith("[0, 0, 0, 2, 2] False\n")
