# @package _global_
# ddqn train recipe=smoke
# A whole run in a few seconds, to check an installation or a change.
defaults: [quick, /schedule/smoke, _self_]

env:
  num_envs: 2
  max_episode_frames: 600
agent:
  batch_size: 32
buffer:
  capacity: 2000
eval:
  every: 1000
  episodes: 2
  num_envs: 1
checkpoint:
  every: 1000
log:
  every: 200
