"""Play an exported Atari policy with ONNX Runtime and Gymnasium's wrappers, without ddqn.

python play_onnx.py pong.onnx [EPISODES]

It plays greedily. Gymnasium's wrapper always max-pools, so the run needs env.max_pool=true.
"""

import json
import sys

import ale_py
import gymnasium
import numpy as np
import onnxruntime
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation


def play(path: str, episodes: int) -> list[float]:
    policy = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    about = policy.get_modelmeta().custom_metadata_map
    rules = json.loads(about["preprocessing"])

    env: gymnasium.Env = ale_py.AtariEnv(
        about["game"],
        frameskip=1,
        repeat_action_probability=rules["sticky_prob"],
        full_action_space=rules["full_action_space"],
        max_num_frames_per_episode=rules["max_episode_frames"] or None,
    )
    env = AtariPreprocessing(env, rules["noop_max"], rules["frame_skip"], rules["screen_size"])
    env = FrameStackObservation(env, rules["frame_stack"])

    scores = []
    for seed in range(episodes):
        (obs, _), score, over = env.reset(seed=seed), 0.0, False
        while not over:
            (action,) = policy.run(["task_action"], {"observation": obs[np.newaxis]})
            obs, reward, terminated, truncated, _ = env.step(action[0])
            score, over = score + float(reward), terminated or truncated
        scores.append(score)
    return scores


if __name__ == "__main__":
    print(*play(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1))
