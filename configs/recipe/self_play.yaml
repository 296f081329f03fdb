# @package _global_
# ddqn train env=tictactoe
# The default for a two-player game without a large board.
defaults: [classic, _self_]

env:
  num_envs: 32
  max_episode_frames: 1000steps
schedule:
  frames: 140k
  update_every: 32steps
  target_every: 1600steps
  epsilon:
    end: 0.4
agent:
  gamma: 0.98
  n_step: 3
  advantage_learning: 0
  random_hold: 1
  average_updates: 200
  v_min: -2
  v_max: 2
buffer:
  sampler: prioritized
  beta: 0.4
eval:
  every: 20%
  episodes: 100
  num_envs: 32
checkpoint:
  every: 10%
