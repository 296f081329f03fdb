"""Draws the README's figure: python scripts/plot_curves.py FIGURE.png RUN [RUN ...]"""

import csv
import sys
from pathlib import Path

from matplotlib.figure import Figure

from ddqn_cli.runs.directory import read_record
from ddqn_cli.runs.metrics import RECENT_GAMES


def main(output: str, *runs: str) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    by_frames, by_time = figure.subplots(1, 2, sharey=True)
    for run in map(Path, runs):
        rows = csv.DictReader((run / "metrics.csv").read_text().splitlines())
        points = [
            (int(row["frames"]) / 1e6, float(row["seconds"]) / 60, float(row["score_mean"]))
            for row in rows
            if row["score_mean"]
        ]
        frames, minutes, scores = zip(*points, strict=True)
        settings = read_record(run).settings
        by_frames.plot(frames, scores, label=f"{settings.env.game}, seed {settings.seed}")
        by_time.plot(minutes, scores)
    by_frames.set(xlabel="million frames", ylabel=f"mean of the last {RECENT_GAMES} training games")
    by_time.set(xlabel="minutes")
    by_frames.legend(frameon=False)
    for axes in (by_frames, by_time):
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
