import json
import shutil
from pathlib import Path

import pytest

from ddqn_cli.api.functions import as_typed
from ddqn_cli.config.compose import composer
from ddqn_cli.config.settings import differences
from ddqn_cli.errors import UsageError
from tests.support import FORK, ddqn, record, results, settings_for, train

RECIPE = "# @package _global_\ndefaults: [quick, _self_]\n"
BODY = "optim:\n  lr: 1e-4\nschedule:\n  frames: 1e6\nenv:\n  game: Breakout\n"
TYPED = ["optim.lr=0.0001", "schedule.frames=1M", "env=breakout"]
ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
CHAIN = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))


def read(overrides=(), **where):
    with composer(overrides, **where) as config:
        return config.job().settings


def saved(name, text, encoding="utf-8", newline="\n"):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding, newline=newline)
    return name


@pytest.mark.parametrize(
    "style", [{}, {"encoding": "utf-8-sig"}, {"newline": "\r\n"}], ids=["clean", "mark", "crlf"]
)
def test_a_file_works_as_it_was_saved_however_it_is_given(style):
    wanted, folder = settings_for(*TYPED), "mes réglages, (1)"
    recipe = saved(f"{folder}/recipe/mine.yml", RECIPE + BODY, **style)
    assert read(["recipe=mine"], config_dir=folder) == wanted
    assert read([f"recipe={recipe}"]) == wanted
    assert read(config_name=saved(f"{folder}/été.yaml", BODY, **style)) == wanted
    assert read(config_dir=folder, config_name="été") == wanted


def test_a_recipe_needs_no_package_line_and_keys_may_be_dotted():
    saved("recipe/mine.yaml", "defaults: [quick, _self_]\nagent.gamma: 0.5\nmodel:\n")
    assert read(["recipe=mine"], config_dir=".") == settings_for("agent.gamma=0.5")


def test_a_file_can_choose_groups_and_the_command_line_beats_it():
    file = saved("my.yaml", "env: cartpole\noptim: sgd\nmodel:\n  hidden: [7]\nseed: 3\n")
    typed = ["env=cartpole", "optim=sgd", "seed=3"]
    assert read(config_name=file) == settings_for(*typed, "model.hidden=[7]")
    assert read(["model=mlp", "seed=4"], config_name=file) == settings_for(
        *typed, "model=mlp", "seed=4"
    )


@pytest.mark.parametrize(
    "typed", ["env=breakout env.sticky_prob=0.25", "optim.lr=0.1 optim=sgd", "eval.frames=9k"]
)
def test_a_command_line_copied_into_a_file_means_the_same(typed):
    file = saved("my.YAML", typed.replace(" ", "\n").replace("=", ": "))
    assert read(config_name=file) == settings_for(*typed.split())


def test_a_file_can_choose_as_hydras_do():
    file = saved("my.yaml", "defaults: [train, env: boxing, override recipe: dqn, _self_]\nseed: 2")
    assert read(config_name=file) == settings_for("env=boxing", "recipe=dqn", "seed=2")


def test_a_runs_config_repeats_it(straight):
    config = straight / "config.yaml"
    assert ddqn("train", "--config-name", config, "run.dir=again") == 0
    assert results(Path("again")) == results(straight)
    same = read(config_dir=str(straight), config_name="config")
    assert read([f"recipe={config}"]) == same
    other = read(["env=breakout"], config_name=str(config))
    assert differences(same, other) == {"env.game": ("pong", "breakout")}
    assert read(["model=nature"], config_name=str(config)).env.screen_size == 84
    assert ddqn("train", "--config-name", config, "recipe=rainbow") == 2


def test_a_runs_config_imports_only_with_trust():
    config = str(train(Path("run"), "schedule.frames=440", base=FORK) / "config.yaml")
    with pytest.raises(UsageError, match="trust=true"):
        read(config_name=config)
    assert ddqn("train", "-cn", config, "trust=true", "env=pong") == 2
    assert read(["trust=true"], config_name=config) == read(
        config_name=shutil.copy(config, "my-copy.yaml")
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("agent:\n  gama: 0.9\n", "Did you mean agent.gamma?"),
        ("agent:\n  gamma: 0,9\n", "agent.gamma=0,9"),
        ("agent:\n\tgamma: 0.9\n", "line 2"),
        ("seed: 1\nseed: 2\n", "line 2: found duplicate key"),
        ("agent.gamma: 1\nagent: {gamma: 0}\n", "agent.gamma twice"),
        ("seed: 010\n", "would read 010 as 8"),
        ("", "is empty"),
        ("- seed\n", "holds a list"),
        ("seed=1\n", "seed=1"),
        ("seed: ${sede}\n", "sede"),
        ("defaults: [mine, _self_]\n", "mine"),
        ("#" * 200_000, "100,000 bytes"),
        (ALIASES, "more than 10,000 values"),
        ("env:\n  kwargs: &a\n    x: *a\n", "line 3: the alias *a"),
        ("seed: " + "[" * 40_000, "more than 32 deep"),
        ("a." * 400 + "a: 1", "more than 32 deep"),
        (CHAIN, "more than 32 deep"),
        ("hydra:\n  run:\n    dir: here\n", "Use run.dir"),
        ("hydra.job.chdir: true\n", "hydra.job.chdir=True has no effect"),
        ("hydra.sweeper.params:\n  seed: 0,1\n", "Add --multirun"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_the_file_and_the_cause(text, words):
    saved("recipe/mine.yaml", text)
    for where in ({"config_name": "recipe/mine.yaml"}, {"config_dir": "."}):
        with pytest.raises(UsageError) as error:
            read(["recipe=mine"] * ("config_dir" in where), **where)
        assert words in str(error.value)
        assert "mine.yaml" in str(error.value)


def test_a_typed_mistake_is_not_blamed_on_a_file_and_utf_16_is_explained():
    with pytest.raises(UsageError) as error:
        read(["agent.gamma=2"], config_name=saved("my.yaml", "seed: 1\n"))
    assert "my.yaml" not in str(error.value)
    with pytest.raises(UsageError, match=r"my\.yaml is not UTF-8"):
        read(config_name=saved("my.yaml", "seed: 1\n", "utf-16"))


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("loss.path: mine:loss", "loss.path=null"),
        ("optim.lr: [[0,0.001],[100%,0.0001]]", "optim.lr=0.0015"),
        ("optim.name: Adam", "optim.name=AdamW"),
        ("agent.munchausen: true", "agent.munchausen=false"),
        ("eval.frames: 9k", "eval.frames=0"),
    ],
)
def test_what_a_files_key_implies_ends_with_that_key(written, typed):
    assert read([typed], config_name=saved("my.yaml", written)) == settings_for()
    saved("recipe/mine.yaml", RECIPE + written)
    assert read(["recipe=mine", typed], config_dir=".") == settings_for()
    saved("recipe/child.yaml", f"defaults: [mine, _self_]\n{typed.replace('=', ': ')}")
    assert read(["recipe=child"], config_dir=".") == settings_for()


def test_what_a_key_implies_beats_earlier_files_and_yields_to_later_ones():
    saved("recipe/sgd.yaml", f"{RECIPE}optim.name: SGD")
    saved("recipe/decay.yaml", f"{RECIPE}optim.weight_decay: 0.5")
    saved("sgd.yaml", "recipe: decay\noptim.name: SGD")
    saved("decay.yaml", "recipe: sgd\noptim.weight_decay: 0.5")
    assert read(config_dir=".", config_name="sgd").optim.weight_decay is None
    assert read(config_dir=".", config_name="decay").optim.weight_decay == 0.5


def test_any_section_may_be_empty_and_aliases_work():
    text = "loss:\ncallback:\nrun:\nhydra:\nschedule:\n  epsilon:\neval:\n  env:\n"
    text += "agent.batch_size: &size 8\nenv.num_envs: *size\n"
    wanted = settings_for("agent.batch_size=8", "env.num_envs=8")
    assert read(config_name=saved("my.yaml", text)) == wanted


def test_a_file_can_ask_for_a_sweep():
    file = saved("my.yaml", "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      seed: 0,1\n")
    assert ddqn("train", "-cn", file, *FORK, "schedule.frames=440", "run.dir=s") == 0
    assert [record(Path(f"s/seed={seed}"))["settings"]["seed"] for seed in (0, 1)] == [0, 1]
    with pytest.raises(UsageError, match="asks for a sweep"):
        read(config_name=file)


def test_a_runs_config_with_a_longer_budget_has_the_longer_schedules(straight):
    longer = read(["schedule.frames=8000"], config_name=str(straight / "config.yaml"))
    assert longer.optim.lr_factor == ((0, 1), (8000, 0.1))


@pytest.mark.parametrize("beside_its_run", [True, False])
def test_an_older_runs_config_does_not_take_the_defaults_of_newer_keys(beside_its_run):
    config = Path(__file__).parents[1] / "data/format-1/double_dqn_tuned/config.yaml"
    config = config if beside_its_run else shutil.copy(config, "copy.yaml")
    saved("mine/recipe/quick.yaml", "agent.weigh_before_clip: true")  # a later release's default
    assert read(config_dir="mine").agent.weigh_before_clip
    repeated = read(config_dir="mine", config_name=str(Path(config).absolute()))
    assert not repeated.agent.weigh_before_clip


def bomb(level, first="x", levels=9):
    """Keys of which each refers ten times to the one before."""
    return {"a0": first} | {f"a{n + 1}": level(f"${{env.options.a{n}}}") for n in range(levels)}


@pytest.mark.parametrize(
    "options",
    [
        bomb(lambda before: before * 10),
        bomb(lambda before: before * 10, first=""),
        bomb(lambda before: [before] * 10),
        bomb(lambda before: f"${{oc.select:nothing,{before}}}" * 10),
        bomb(lambda before: [before] * 100, first=[0] * 300, levels=1),
        {"a": "${seed}" * 5000},
        {"a": "${" * 300 + "seed" + "}" * 300},
    ],
)
def test_references_that_multiply_are_refused_typed_or_in_a_file(options):
    with pytest.raises(UsageError, match="the limit"):
        read(as_typed({"env.options": options}))
    with pytest.raises(UsageError, match="the limit"):
        read(config_name=saved("my.yaml", json.dumps({"env.options": options})))


def test_hydras_own_keys_have_the_same_limit():
    values = json.dumps(bomb(lambda before: before * 10)).replace("env.options", "")
    with pytest.raises(UsageError, match="the limit"):
        read(config_name=saved("my.yaml", f"hydra.job.env_set: {values}"))


def test_hydras_mode_may_be_in_lower_case():
    for typed, file in (
        ([], saved("my.yaml", "hydra.mode: multirun")),
        (["hydra.mode=multirun"], "train"),
    ):
        with composer(typed, config_name=file) as config:
            assert config.asks_for_sweep()
