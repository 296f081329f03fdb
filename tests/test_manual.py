"""The commands and the code of each page, in order, and cut down to a few hundred frames."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

from ddqn_cli.commands.registry import keys_of_verb, parser_for
from ddqn_cli.config.compose import composer
from ddqn_cli.config.keys import check_keys
from tests.support import ddqn, slow

ROOT = Path(__file__).parents[1]
SMALL = ["threads=1", "device=cpu", "env.num_envs=1", "env.max_episode_frames=40"]
SMALL += ["buffer.capacity=200", "agent.batch_size=4", "schedule.frames=160", "schedule.warmup=96"]
SMALL += ["eval.episodes=1", "eval.every=100%", "checkpoint.every=50%"]
INSTEAD = {
    "train": SMALL,
    "evaluate": ["episodes=1", "threads=1", "env.max_episode_frames=40"],
}
SHORTER = {
    r"^seed=0,1,2$": "seed=range(1)",
    r"^env=atari5$": "env=phoenix,qbert",
}
LEFT_OUT = re.compile(r"launcher=|hydra\.launcher\.|&$")  # tests/sweeps/test_sweep.py has those
NOT_INSTALLED = re.compile("MinAtar|optuna|LunarLander|BipedalWalker|MiniGrid|popgym")


def blocks_of(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S))


def commands_of(page):
    for line in blocks_of(page, "sh").replace("\\\n", "").splitlines():
        found = re.match(r"(?:nice )?(?:ddqn|scripts/run) (.*)", line)
        if found and not NOT_INSTALLED.search(line):
            yield shlex.split(found[1], comments=True)


def cut_down(verb, *words):
    instead = INSTEAD.get(verb, [])
    replaced = {override.partition("=")[0] for override in instead}
    kept = (w for w in words if w.partition("=")[0] not in replaced and not LEFT_OUT.match(w))
    for pattern, new in SHORTER.items():
        kept = [re.sub(pattern, new, word) for word in kept]
    return [verb, *kept, *instead]


@pytest.mark.parametrize("page", ["README.md", *sorted(x.name for x in ROOT.glob("docs/*.md"))])
def test_the_commands_of_a_page_have_keys_and_values_that_exist(page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    for verb, *words in commands_of(page if page == "README.md" else f"docs/{page}"):
        flags = parser_for(verb).parse_intermixed_args([word for word in words if word != "&"])
        if verb == "train":
            if "data.path=orders.csv" in words:
                importlib.import_module("inventory").write_log("orders.csv", shops=10)
            with composer(flags.words) as config:
                assert config.plan().jobs
        else:
            keys = [word for word in flags.words if re.match(r"[\w.]+=", word)]
            check_keys(keys, keys_of_verb(verb))


@pytest.mark.parametrize("page", ["docs/getting-started.md", *slow("docs/walkthrough.md")])
def test_the_commands_of_a_page_work(page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    commands = list(commands_of(page))
    assert commands
    for command in commands:
        assert ddqn(*cut_down(*command)) == 0, command


@pytest.mark.slow
def test_the_code_of_the_python_page_works():
    code = blocks_of("docs/python.md", "python")
    code = code.replace("seed=1", "threads=1 device=cpu schedule.frames=2400 eval.every=100%")
    code = re.sub(r"150k|20k|20_000", "2800", code)
    exec(code, names := {})
    assert (names["run"].frames, names["agent"].frames) == (2400, 2800)
    assert names["env"].action_space.contains(names["action"])
