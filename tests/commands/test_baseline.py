import shutil
import statistics
from pathlib import Path

import pytest
from scipy import stats

from ddqn_cli import evaluate
from ddqn_cli.runs.paired import Lead, brief_standing
from tests import rules
from tests.support import GYM, column, ddqn, network, results, resumed_copy, rows, train

TASK = [*GYM, "env.id=tests.rules:Thermostat", "log.info=[heated]", "eval.episodes=6"]
TASK += ["agent.gamma=0", "schedule.update_every=8"]
RULE = "tests.rules:too_warm"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("baseline") / "run", f"eval.baseline={RULE}", base=TASK)


def by_the_rule(seed):
    task, score, over = rules.Thermostat(), 0, False
    obs, _ = task.reset(seed=seed)
    while not over:
        obs, reward, _, over, info = task.step(rules.too_warm(obs))
        score += reward
    return score, info["heated"]


def test_a_rule_plays_the_seeds_that_are_reported_and_the_interval_is_paired(run, capsys):
    found = evaluate(run, f"baseline={RULE} episodes=7 trust=true")
    scores, heated = zip(*map(by_the_rule, found["seeds"]), strict=True)
    theirs = found["baseline"]
    assert theirs["scores"] == list(scores)
    assert theirs["info.heated"] == pytest.approx(statistics.fmean(heated))
    assert theirs["difference"] == pytest.approx(found["mean"] - theirs["mean"])
    interval = stats.ttest_rel(found["scores"], scores).confidence_interval()
    assert (theirs["low"], theirs["high"]) == pytest.approx(tuple(interval))
    assert "info.heated: " in capsys.readouterr().out


def test_a_run_against_itself_differs_in_no_episode(run):
    found = evaluate(run, [f"baseline={run}", "num_envs=2", "episodes=9", "trust=true"])
    assert len(set(found["scores"])) > 1
    assert found["baseline"]["scores"] == found["scores"]


def test_a_task_that_moves_on_at_each_reset_poses_both_the_same_cases():
    run = train(Path("run"), "env.id=tests.rules:Cases", base=GYM)
    found = evaluate(run, "baseline=tests.rules:first_action episodes=7 trust=true")
    assert found["baseline"]["scores"] == found["scores"] == [1, 2, 3, 4, 5, 6, 7]


def test_a_rule_plays_atari_too_and_one_episode_has_no_interval():
    keys = "baseline=tests.rules:first_action episodes=1 threads=1 env.max_episode_frames=300"
    theirs = evaluate("demo", keys)["baseline"]
    assert (theirs["mean"], theirs["low"], theirs["high"]) == (-1, None, None)


def test_a_baseline_changes_no_training_and_resumes_exactly(run, capsys):
    assert network(train(Path("plain"), base=TASK)) == network(run)
    copy = resumed_copy(shutil.copytree(run, Path("copy")))
    assert results(copy) == results(run)
    assert len(column(run, "evaluations", "baseline.difference")) == 2
    last_lines = capsys.readouterr().out.rpartition("Finished at")[2]
    assert "on the same episodes" in last_lines
    assert "info.heated" in last_lines


def test_a_saved_rule_needs_trust_and_a_saved_run_has_no_absolute_path(capsys):
    keys = [*GYM, "env.id=CartPole-v1"]
    ruled = train(Path("ruled"), "eval.baseline=tests.rules:first_action", base=keys)
    assert ddqn("resume", ruled) == ddqn("explain", ruled) == 2
    assert capsys.readouterr().err.count("add trust=true") == 2
    second = train(Path("second"), f"eval.baseline={ruled.absolute()}", base=keys)
    assert "baseline: ruled\n" in (second / "config.yaml").read_text()
    assert column(second, "evaluations", "baseline.difference")[-1] == 0  # the same seed


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ("eval.baseline=tests.rules:not_an_action", 2, "gave 0, which is not in Discrete(2"),
        ("eval.baseline=tests.rules:broken", 1, "KeyError('celsius')"),
        ("eval.baseline=tests.rules:too_wram", 2, "Did you mean too_warm?"),
        ("eval.baseline=tests.rules.too_warm", 2, "or a rule as module:function"),
        ("eval.baseline=demo", 2, "has learned pong"),
        (f"eval.baseline={RULE} eval.every=0", 2, "but eval.every=0"),
    ],
)
def test_a_baseline_that_cannot_play_is_refused_before_a_folder_is_made(
    keys, status, message, capsys
):
    assert ddqn("train", *TASK, *keys.split(), "run.dir=run") == status
    assert message in capsys.readouterr().err
    assert not Path("run").exists()


def test_a_report_shows_the_runs_own_comparison_or_plays_one(run, report):
    last = rows(run, "evaluations")[-1]
    assert "Against the baseline" in report(run)
    assert rows(Path("out"), "runs")[0]["baseline.low"] == last["baseline.low"]
    assert "info.heated / baseline" in Path("out/report.html").read_text()
    assert RULE in report(run, f"baseline={RULE}", "trust=true")
    played = evaluate(run, f"baseline={RULE} trust=true")["baseline"]
    assert column(Path("out"), "runs", "baseline.high") == [played["high"]]


def test_the_verdict_follows_the_interval():
    assert Lead.of([1, 2, 3]) == pytest.approx((2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), 1e-3)
    verdicts = [Lead.of(x).verdict for x in ([1, 2, 3], [2, 3, 2], [-2, -3, -2], [5], [0, 0])]
    assert [x.split()[0] for x in verdicts] == ["not", "ahead", "behind", "not", "not"]
    row = {"baseline.difference": -3.0, "baseline.low": -4.0, "baseline.high": -2.0}
    assert (brief_standing(row), brief_standing({})) == (", behind the baseline (-3)", "")


def test_a_rule_is_not_held_to_the_agents_bins():
    run = train(Path("run"), "env.id=tests.rules:Dials", "schedule.update_every=0", base=GYM)
    found = evaluate(run, "baseline=tests.rules:between_bins episodes=2 trust=true")
    assert found["baseline"]["mean"] == pytest.approx(0.4)
