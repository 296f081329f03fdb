# @package _global_
# ddqn train env=cartpole
# The default for Gymnasium tasks: dueling, 3-step and prioritized, at the pace of a small task.
defaults: [/schedule/classic, _self_]

env:
  num_envs: 8
  max_episode_frames: 100000steps  # only for a task without a time limit of its own
agent:
  dueling: true
  head: auto
  n_step: 3
  batch_size: 64
  v_min: -100  # what a reward of 1 a step adds up to
  v_max: 100
buffer:
  sampler: prioritized
  capacity: 100k
  beta: auto
optim:
  name: AdamW
  lr: 1e-3
  eps: 2e-5
  weight_decay: 0.05
  lr_factor: [[0, 1.0], [100%, 0.02]]
eval:
  every: 10%
checkpoint:
  every: 25%
log:
  every: 1%
