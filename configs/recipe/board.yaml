# @package _global_
# ddqn train env=connect_four
# The default for a two-player game on a board of 20 cells or more.
defaults: [self_play, _self_]

overlap: true
env:
  num_envs: 64
schedule:
  frames: 2M
  update_every: 64steps
  epsilon:
    end: 0.15
agent:
  head: q
  n_step: 4
  advantage_learning: 0.5
eval:
  every: 10%
