import shutil
from pathlib import Path

import gymnasium
import pytest

import ddqn_cli
from ddqn_cli.api.functions import as_typed
from ddqn_cli.config.compose import composer
from ddqn_cli.config.overrides import name_for
from ddqn_cli.config.secrets import HIDDEN, redacted, redacted_override
from ddqn_cli.envs.registry import make_gym_env, reset_options
from ddqn_cli.errors import DdqnError, UsageError
from tests.support import GYM, contents, ddqn, record, train

SECRET = "sk-4f9a77c1"
LOCKED = [*GYM, "env.id=Locked-v0", "schedule.frames=440", "eval.every=100%"]


class Locked(gymnasium.Wrapper):
    def __init__(self, api_key=None, note=None, port=0):
        super().__init__(gymnasium.make("CartPole-v1").unwrapped)
        self.note, self.port = note, port
        if api_key != SECRET:
            raise TypeError(f"The server refuses {api_key}")


@pytest.fixture(autouse=True)
def _task_and_variables(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Locked-v0", lambda **kwargs: Locked(**kwargs))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("NUMBER", "7")


def read(*overrides, **where):
    with composer(overrides, **where) as config:
        return config.job().settings


def holders(folder):
    return {name for name, data in contents(folder).items() if SECRET.encode() in data}


@pytest.mark.parametrize(
    "name",
    [
        "api_key",
        "apiKey",
        "APIKEY",
        "x-api-key",
        "access_token",
        "hf_token",
        "secret",
        "client_secret",
        "db_password",
        "auth",
        "Authorization",
        "auth_header",
        "key",
        "openai_key",
        "credentials",
        "token2",
    ],
)
def test_a_name_can_say_that_text_is_secret(name):
    nested = {"wrappers": [{"kwargs": {name: "abc", "size": "big"}}], f"env.kwargs.{name}": ["a"]}
    assert redacted(nested) == {
        "wrappers": [{"kwargs": {name: HIDDEN, "size": "big"}}],
        f"env.kwargs.{name}": [HIDDEN],
    }


def test_other_arguments_are_shown():
    names = [
        "num_keys",
        "key_size",
        "max_tokens",
        "monkey",
        "author",
        "filter_keys",
        "obs_key",
        "token_file",
    ]
    shown = dict.fromkeys(names, "abc") | {"has_key": True, "secret": 7, "token": "${oc.env:T}"}
    assert redacted(shown) == shown
    assert redacted({"token": "${oc.env:T,abc}"}) == {"token": HIDDEN}


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("+env.kwargs.token=a=b", "+env.kwargs.token=<hidden>"),
        ("env.kwargs={a:1,token:'x,y',b:2}", "env.kwargs={a:1,token:<hidden>,b:2}"),
        ("env.wrappers=[{kwargs:{auth:[a,b]}}]", "env.wrappers=[{kwargs:{auth:<hidden>}}]"),
        ("env.kwargs.has_key=true,false", "env.kwargs.has_key=true,false"),
        ("env.kwargs={token:${oc.env:T}}", "env.kwargs={token:${oc.env:T}}"),
    ],
)
def test_a_typed_secret_is_hidden(typed, shown):
    assert redacted_override(typed) == shown


def test_folders_of_swept_secrets_differ_and_show_neither():
    names = {name_for([f"env.kwargs.token={x}"], ["env.kwargs.token"]) for x in ("abc", "xyz")}
    assert len(names) == 2
    assert not any("abc" in name or "xyz" in name for name in names)


@pytest.mark.parametrize(
    ("written", "passed"),
    [
        ("${oc.env:TOKEN}", SECRET),
        ("https://h/é?k=${ oc.env:TOKEN }&v=${seed}", f"https://h/é?k={SECRET}&v=0"),
        ("<${env.options.first}>", f"<{SECRET}>"),
        ("${oc.env:UNSET,${oc.env:TOKEN}}", SECRET),
        ("${oc.env:UNSET,'a, b'}", "a, b"),
        ("${oc.env:UNSET,null}", None),
        ("${oc.decode:${oc.env:NUMBER}}", 7),
        (r"C:\\${oc.env:TOKEN} \${seed}", rf"C:\{SECRET} ${{seed}}"),
        (r"\${oc.env:TOKEN}", "${oc.env:TOKEN}"),
        (["a", {"b": "${oc.env:TOKEN}"}], ["a", {"b": SECRET}]),
    ],
)
def test_a_variable_is_saved_as_its_reference(written, passed):
    options = {"first": "${oc.env:TOKEN}", "second": written}
    settings = read(*as_typed({"env": "cartpole", "env.options": options}))
    assert SECRET not in settings.model_dump_json()
    assert reset_options(settings.env) == {"first": SECRET, "second": passed}


def test_a_declared_setting_takes_the_value_and_passes_it_on():
    settings = read("env=cartpole", "seed=${oc.env:NUMBER}", "env.options.low=-0.0${seed}")
    assert (settings.seed, settings.env.options) == (7, {"low": "-0.07"})


@pytest.mark.parametrize(
    "text",
    [
        "run.label: ${oc.env:TOKEN}",
        "optim.kwargs.password: abc\nrun.label: ${optim.kwargs.password}",
        "optim.kwargs: {password: abc, url: 'h?${.password}'}",
    ],
)
def test_a_secret_is_not_copied_to_where_it_shows(text):
    Path("my.yaml").write_text(text)
    with pytest.raises(UsageError, match="would be saved and shown"):
        read(config_name="my.yaml")


def test_a_run_looks_its_variable_up_whenever_it_is_opened_with_trust(monkeypatch, capsys):
    run = train(Path("run"), "env.kwargs.api_key=${oc.env:TOKEN}", base=LOCKED)
    assert "ddqn evaluate run trust=true" in capsys.readouterr().out
    assert not holders(run)
    assert ddqn("resume", run, "schedule.frames=480", "trust=true") == 0
    again = read("trust=true", config_name="run/config.yaml")
    assert again.env.kwargs == {"api_key": "${oc.env:TOKEN}"}
    weights = shutil.copy(run / "weights/latest.safetensors", ".")
    for command in (["evaluate", weights], ["train", "-cn", run / "config.yaml"]):
        assert ddqn(*command) == 2
        assert "read the environment variable 'TOKEN'" in capsys.readouterr().err
    assert ddqn("evaluate", weights, "episodes=1", "trust=true") == 0
    monkeypatch.delenv("TOKEN")
    assert ddqn("resume", run, "schedule.frames=520", "trust=true") == 2
    assert "api_key needs the environment variable TOKEN" in capsys.readouterr().err


def test_a_typed_secret_stays_in_what_a_resume_reads(monkeypatch, capsys):
    run = train(Path("run"), f"env.kwargs.api_key={SECRET}", base=LOCKED)
    assert ddqn("resume", run, "schedule.frames=480") == 0
    assert {name.split("/")[0] for name in holders(run)} == {
        "run.json",
        "config.yaml",
        "checkpoints",
    }
    assert SECRET not in record(run)["command"]
    for which in ("latest", "best", "all"):
        assert ddqn("evaluate", run, "episodes=1", f"weights={which}") == 0
    assert SECRET not in "".join(capsys.readouterr())

    lone = shutil.copy(run / "weights/latest.safetensors", ".")
    assert ddqn("evaluate", lone) == 2
    assert "env.kwargs.api_key=..." in capsys.readouterr().err
    assert ddqn("evaluate", lone, "episodes=1", f"env.kwargs.api_key={SECRET}") == 0
    monkeypatch.setenv("DDQN_API_KEY", SECRET)
    with pytest.raises(UsageError, match="trust=true"):
        ddqn_cli.load_policy(lone)
    assert ddqn_cli.load_policy(lone, trust=True).act([0, 0, 0, 0]) in (0, 1)


@pytest.mark.parametrize("key", ["wrong-key", "${oc.env:OTHER}"])
def test_a_tasks_error_does_not_show_the_secret(key, monkeypatch):
    monkeypatch.setenv("OTHER", "wrong-key")
    env = read("env=cartpole").env.changed({"id": "Locked-v0", "kwargs": {"api_key": key}}, "env")
    with pytest.raises(DdqnError, match="The server refuses") as error:
        make_gym_env(env)
    assert "wrong-key" not in str(error.value)
