"""Every file of a run folder, damaged in every way: a fallback or a refusal that names it."""

import json
import shutil
from pathlib import Path

import pytest

from ddqn_cli.runs import archive
from ddqn_cli.runs.archive import read_archive, write_archive
from tests.support import HARD, SMOKE, contents, ddqn, network, record, results, slow


@pytest.fixture(scope="module")
def foreign(tmp_path_factory, stop_at):
    run = tmp_path_factory.mktemp("foreign") / "run"
    stop_at(1500, "train", *HARD, "seed=1", f"run.dir={run}")
    return run


def spoil(run, name, harm, foreign=None):
    data = bytearray((run / name).read_bytes())
    data[len(data) // 2] ^= 1
    (run / name).unlink()
    if harm != "missing":
        spoiled = {"flipped": data, "truncated": data[: len(data) // 2]}.get(harm)
        (run / name).write_bytes(spoiled or (foreign / name).read_bytes())


STATE, CHUNK = "checkpoints/1500/state.safetensors", "replay/1500-0.safetensors"
HARMS = ["flipped", *slow("missing", "foreign")]


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        (STATE, "flipped"),
        (STATE, "missing"),
        (STATE, "foreign"),
        (CHUNK, "foreign"),
        (CHUNK, "missing"),
        ("config.yaml", "flipped"),
        ("metrics.csv", "truncated"),
        ("run.json", "missing"),
        ("run.json", "foreign"),
    ],
)
def test_damage_is_named_and_the_run_still_ends_exactly(
    name, harm, stopped, straight, foreign, capsys
):
    spoil(stopped, name, harm, foreign)
    if (name, harm) == ("run.json", "foreign"):  # nothing tells which of the two is the stranger
        before = contents(stopped)
        assert ddqn("resume", stopped) == 2
        assert contents(stopped) == before
    else:
        assert ddqn("resume", stopped) == 0
        assert results(stopped) == results(straight)
        assert harm == "missing" or list((stopped / "damaged").iterdir())
    assert str(stopped / name) in capsys.readouterr().err


@pytest.mark.parametrize("harm", HARMS)
def test_files_that_a_resume_rebuilds_or_does_not_need(harm, stopped, straight, foreign):
    for name in (
        "weights/latest.safetensors",
        "weights/best.safetensors",
        "train.log",
        "episodes.csv",
        "evaluations.csv",
        "checkpoints/1008/state.safetensors",
    ):
        spoil(stopped, name, harm, foreign)
    shutil.rmtree(stopped / "tensorboard")
    assert ddqn("resume", stopped) == 0
    assert results(stopped) == results(straight)


@pytest.mark.parametrize("harm", HARMS)
def test_a_shared_chunk_is_refused_with_a_way_on(harm, stopped, foreign, capsys):
    spoil(stopped, "replay/1008-0.safetensors", harm, foreign)
    before = contents(stopped)
    assert ddqn("resume", stopped) == 2
    error = capsys.readouterr().err
    assert "1008-0.safetensors" in error
    assert contents(stopped) == before

    assert ddqn(*error.splitlines()[-1].split()[1:]) == 0
    assert "not exact" in capsys.readouterr().err
    assert (record(stopped)["status"], record(stopped)["resumes"][0]["frames"]) == (
        "finished",
        1500,
    )


def test_a_run_whose_checkpoints_are_all_gone_is_not_started_over(finished, capsys):
    shutil.rmtree(finished / "checkpoints")
    before = contents(finished)
    assert ddqn("resume", finished, "schedule.frames=3k") == 2
    assert "no checkpoint to fall back on" in capsys.readouterr().err
    assert contents(finished) == before


def test_a_foreign_record_cannot_declare_a_run_finished(foreign, straight, capsys):
    run = shutil.copytree(foreign, Path("run"))
    shutil.copy(straight / "run.json", run)
    assert ddqn("resume", run) == 2
    assert "run.json" in capsys.readouterr().err


def test_a_checkpoint_that_is_named_has_no_fallback(stopped, capsys):
    spoil(stopped, "checkpoints/1500/state.safetensors", "flipped")
    assert ddqn("resume", stopped / "checkpoints/1500") == 2
    assert "checksum" in capsys.readouterr().err


def test_an_absurd_replay_is_refused_before_memory_is_taken(stopped, capsys):
    file = stopped / "checkpoints/1500/state.safetensors"
    content = read_archive(file, "checkpoint").content
    content["settings"]["buffer"]["capacity"] = 10**13
    write_archive(file, "checkpoint", content)
    (stopped / "run.json").unlink()
    assert ddqn("resume", stopped) == 2
    assert "buffer.capacity" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("verb", "name", "kind"),
    [
        ("resume", "run.json", None),
        ("resume", "checkpoints/1500/state.safetensors", "checkpoint"),
        ("evaluate", "weights/latest.safetensors", "weights"),
    ],
)
def test_a_newer_format_is_refused_and_not_taken_for_damage(
    verb, name, kind, stopped, monkeypatch, capsys
):
    if kind:
        content = read_archive(stopped / name, kind).content
        with monkeypatch.context() as patch:
            patch.setattr(archive, "FORMAT_VERSION", 99)
            write_archive(stopped / name, kind, content)
    else:
        (stopped / name).write_text(json.dumps(record(stopped) | {"format_version": 99}))
    before = contents(stopped)
    assert ddqn(verb, stopped) == 2
    assert f"{stopped / name} has format version 99" in capsys.readouterr().err
    assert contents(stopped) == before


def test_chunks_are_written_once_and_dropped_when_overwritten(stop_at):
    run = Path("run")
    often = [*SMOKE, "eval.every=0", "checkpoint.every=200", "buffer.capacity=150"]
    stop_at(408, "train", *often, "run.dir=run")
    early = contents(run / "replay")
    stop_at(608, "resume", run)
    assert early.items() < contents(run / "replay").items()
    assert ddqn("resume", run) == 0
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["1800", "2000"]
    assert sorted(int(name.split("-")[0]) for name in contents(run / "replay")) == [
        1400,
        1600,
        1800,
        2000,
    ]
    assert network(run) == network(run, 2000)
