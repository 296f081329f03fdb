"""`ddqn explain`: one page on what a policy does."""

import statistics
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from ddqn_cli.agent.policy import GreedyPolicy
from ddqn_cli.commands.evaluate import chosen_weights, evaluate_settings
from ddqn_cli.commands.evaluator import WeightsEvaluator
from ddqn_cli.config.fields import applied, parse
from ddqn_cli.config.options import ExplainSettings
from ddqn_cli.config.overrides import read_overrides, split
from ddqn_cli.config.players import names_rule
from ddqn_cli.config.secrets import needs_trust
from ddqn_cli.config.units import format_score
from ddqn_cli.envs.factory import task_spec
from ddqn_cli.errors import DamagedFileError, UsageError
from ddqn_cli.explain.sections import Explainer, Section
from ddqn_cli.explain.trees import Imitation
from ddqn_cli.explain.visits import logged, played
from ddqn_cli.files import check_writable
from ddqn_cli.plugins import check_trusted
from ddqn_cli.reports.folder import replace_report
from ddqn_cli.reports.page import filled
from ddqn_cli.reports.plots import as_plot, styled
from ddqn_cli.reports.tables import printable
from ddqn_cli.runs.directory import is_run, read_record, stamped
from ddqn_cli.runs.names import without_secrets
from ddqn_cli.runs.paired import Lead, standing
from ddqn_cli.runs.terminal import Terminal
from ddqn_cli.runs.weights import Weights
from ddqn_cli.seeding import seeded_globals
from ddqn_cli.signals import stop_on_signals
from ddqn_cli.training.evaluation import describe_scores
from ddqn_cli.training.networks import load_network
from ddqn_cli.training.own_code import check_code
from ddqn_cli.training.rules import Rule, TaskLane, play_seeds
from ddqn_cli.training.runtime import choose_runtime, configured

PAGE_FILE = "explain.html"


def explain(path: Path, overrides: Sequence[str] = ()) -> None:
    options, terminal = parse(ExplainSettings, applied(read_overrides(overrides), {})), Terminal()
    weights = chosen_weights(path, options.weights)
    if weights.agent.memory:
        raise UsageError(
            "ddqn explain traces each decision to one observation, and this agent also goes by its "
            "memory. `ddqn evaluate` can compare it with a baseline, or film its Q-values."
        )
    if weights.env.self_play:
        raise UsageError(
            f"ddqn explain is for one player, and {weights.env.name} has two. `ddqn play RUN` can "
            "show what the agent thinks of each move."
        )
    output = Path(options.output or (path / "explain" if is_run(path) else stamped("explain")))
    check_writable(output, "output")
    keys = [x for x in overrides if split(x)[0] not in ("output", "leaves")]
    if "baseline" not in options.model_fields_set:
        keys += _own_baseline(path, options.trust)
    with styled(), configured(choose_runtime("cpu", 1), deterministic=True):
        if weights.env.is_log and "id" not in options.env:
            sections = _from_log(path, weights, options)
        else:
            evaluator = WeightsEvaluator(weights, evaluate_settings(path, keys), terminal)
            sections = _from_play(weights, evaluator, options)
        plots = [as_plot(each.name, each.title, each.figure) for each in sections if each.figure]
    for line in "\n".join(each.finding for each in sections if each.finding).split("\n"):
        terminal.info(printable(line))
    title = without_secrets(path.resolve().name)
    files = {PAGE_FILE: filled("explanation.html", plots, title=title, sections=sections)}
    replace_report(output, files | {f"{plot.name}.png": plot.png for plot in plots})
    terminal.info(f"Wrote {output / PAGE_FILE}, with its pictures beside it.")


def _own_baseline(path: Path, trust: bool) -> list[str]:
    """The key for the baseline of the run's evaluations, if it is a run and has one."""
    with suppress(DamagedFileError):
        if (plan := read_record(path).settings.eval).baseline:
            check_trusted(plan.imports, path, trust)
            return [f"baseline={plan.baseline}"]
    return []


def _from_log(path: Path, weights: Weights, options: ExplainSettings) -> list[Section]:
    if not is_run(path) or (options.baseline and not names_rule(options.baseline)):
        raise UsageError(
            "Without a simulator, a policy is explained on its log, and beside a rule at most. "
            "Give the run's folder, or name a simulator with env.id=ID."
        )
    check_code(weights, weights.env, options.trust, Terminal())
    settings = read_record(path).settings
    check_trusted(needs_trust(settings), path, options.trust)
    rule, rng = options.baseline, np.random.default_rng(options.seed)
    visits = logged(settings, Rule(rule, "baseline") if rule else None, rng)
    policy = GreedyPolicy(load_network(weights, task_spec(weights.env), "cpu"))
    basis = (
        f"All below rests on {len(visits.obs):,} states of the log. The policy's own play would "
        "meet others, and without a simulator nothing here has a score."
    )
    title = f"Learned from a log, in {weights.frames:,} frames"
    sections = Explainer(policy, visits, rng).sections(options.leaves, lambda tree: "")
    return [Section("score", title, "", basis), *sections]


def _from_play(
    weights: Weights, evaluator: WeightsEvaluator, options: ExplainSettings
) -> list[Section]:
    env, rng = evaluator.env, np.random.default_rng(options.seed)
    with stop_on_signals() as stop:
        result = evaluator.play(weights, stop)

        def score_of(tree: Imitation) -> str:
            with (
                seeded_globals(rng),
                closing(TaskLane(env)) as lane,
                evaluator.counting("episodes of the tree", stop) as on_step,
            ):
                scores = [x.score for x in play_seeds(tree, lane, result.seeds, on_step)]
            return (
                f"On the policy's episodes it scores {format_score(statistics.fmean(scores))}, a "
                f"difference of {Lead.between(scores, result.scores)}."
            )

        with stop.interruptible():
            policy = GreedyPolicy(load_network(weights, task_spec(env), "cpu"))
            visits = played(policy, env, evaluator.baseline, rng)
            sections = list(Explainer(policy, visits, rng).sections(options.leaves, score_of))
    summary = result.summary(weights.log_info)
    basis = f"All below rests on {len(visits.obs):,} states of {visits.source}."
    if evaluator.baseline and visits.theirs is None:
        basis += " The baseline sees the task in another way, so their actions are not compared."
    finding = f"Result: {describe_scores(summary)}.\n{standing(summary)}".strip()
    title = f"{env.name}, after {weights.frames:,} frames"
    return [Section("score", title, finding, basis), *sections]
