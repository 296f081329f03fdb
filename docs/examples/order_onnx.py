"""Runs the shop of inventory.py with an exported policy, without PyTorch or ddqn.

python order_onnx.py policy.onnx scores.json
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from inventory import Shop


def profit(session: onnxruntime.InferenceSession, seed: int) -> float:
    shop, total, is_over = Shop(), 0.0, False
    obs, _ = shop.reset(seed=seed)
    while not is_over:
        (crates,) = session.run(["task_action"], {key: np.array([x]) for key, x in obs.items()})
        obs, reward, _, is_over, _ = shop.step(int(crates[0]))
        total += reward
    return total


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(sys.argv[1])
    evaluation = json.loads(Path(sys.argv[2]).read_text())
    scores = [profit(session, seed) for seed in evaluation["seeds"]]
    same = np.isclose(scores, evaluation["scores"]).sum()
    print(f"{same} of {len(scores)} episodes score as in ddqn evaluate.")
