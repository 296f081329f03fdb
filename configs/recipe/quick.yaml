# @package _global_
# ddqn train env=pong
# The default: a good score in minutes on a CPU, by the rules of the Double DQN paper.
# A budget of over 2M frames changes some of these values; --cfg job shows them.
overlap: true
env:
  num_envs: 16
agent:
  dueling: true
  head: histogram
  advantage_learning: 0.6
  n_step: 5
  random_hold: 32
  batch_size: 64
  average_updates: 400
buffer:
  sampler: prioritized
  capacity: 500k
  beta: auto
optim:
  name: AdamW
  lr: 1.5e-3
  eps: 2e-5
  weight_decay: 0.1
  lr_factor: [[0, 1.0], [100%, 0.1]]
eval:
  every: 20%
  num_envs: 10
checkpoint:
  every: 20%
