# @package _global_
# ddqn train env=cartpole
# The default for Gymnasium tasks: quick's ingredients, at the pace of a small task.
defaults: [quick, /schedule/classic, _self_]

env:
  num_envs: 8
  max_episode_frames: 10000steps
agent:
  gamma: 0.99
  n_step: 3
  v_min: -100  # what a reward of 1 a step adds up to
  v_max: 100
optim:
  lr: 1e-3
  lr_factor: [[0, 1.0], [100%, 0.02]]
eval:
  every: 10%
checkpoint:
  every: 25%
log:
  every: 1%
