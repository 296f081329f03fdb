# @package _global_
# ddqn train env=cartpole
# The default for Gymnasium tasks: 5-step returns that end before a random action, and long holds.
defaults: [/schedule/classic, _self_]

env:
  num_envs: 16
  max_episode_frames: 100000steps  # only for a task without a time limit of its own
agent:
  dueling: true
  head: auto
  gamma: auto
  n_step: 5
  cut_returns: true
  advantage_learning: 0.8
  random_hold: 32
  hold_exponent: 1.5
  curiosity: [[0, 1.0], [50%, 1.0], [80%, 0.0]]
  batch_size: 128
  average_updates: 200
  v_min: -200  # what a reward of 1 a step adds up to
  v_max: 200
buffer:
  sampler: prioritized
  capacity: 200k
  beta: [[0, 0.3], [60%, 1.0]]  # rare rewards spread quickly, and are then weighed as they occur
optim:
  name: AdamW
  lr: 2e-3
  eps: 2e-5
  weight_decay: 0.05
  lr_factor: [[0, 1.0], [100%, 0.02]]
eval:
  every: 10%
  epsilon: 0  # one random move may cost more than a whole episode earns
checkpoint:
  every: 25%
log:
  every: 1%
