"""d3rlpy's discrete CQL and cloning on logs of `log_tasks`, in an environment that has d3rlpy.

python scripts/logs_peer.py UPDATES METHODS FILE...    # each is named TASK,KIND,SEED.csv
"""

import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import d3rlpy
import numpy as np
import torch
from log_tasks import play

CONFIGS = {"cql": d3rlpy.algos.DiscreteCQLConfig, "cloning": d3rlpy.algos.DiscreteBCConfig}


def trained(file: Path, method: str, updates: int, seed: int) -> Any:
    """Its defaults, but for scaled inputs, and a rate and a target period that suit few updates."""
    rows = np.loadtxt(file, np.float32, delimiter=",", skiprows=1)
    action, reward, terminated, truncated = rows[:, -4:].T
    cut = truncated * (1 - terminated)
    log = d3rlpy.dataset.MDPDataset(rows[:, 1:-4], action.astype(int), reward, terminated, cut)
    d3rlpy.seed(seed)
    agent = CONFIGS[method](
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
        learning_rate=1e-3,
        **({"target_update_interval": 50} if method == "cql" else {}),
    ).create()
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    agent.fit(log, n_steps=updates, n_steps_per_epoch=updates, **quiet)
    return agent


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for file in map(Path, sys.argv[3:]):
        task, kind, seed = file.stem.split(",")
        for method in sys.argv[2].split(","):
            began = time.process_time()
            with contextlib.redirect_stdout(None):
                agent = trained(file, method, int(sys.argv[1]), int(seed))
            seconds = round(time.process_time() - began, 1)
            score = round(np.mean([sum(x) for x in play(task, agent.predict)]), 1)
            row = {"task": task, "log": kind, "seed": seed, "method": method, "score": score}
            print(json.dumps(row | {"seconds": seconds}), flush=True)
