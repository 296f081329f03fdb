# @package _global_
# ddqn train env=breakout recipe=strong env.workers=auto
# For a GPU and many cores: the default with 128 environments, large batches and a wider network.
defaults: [quick, _self_]

env:
  num_envs: 128
model:
  convs: [[32, 4, 2], [64, 3, 2], [64, 3, 1], [128, 3, 1]]
  pool_size: 3
  hidden: [512]
agent:
  batch_size: 256
buffer:
  capacity: 1M
optim:
  weight_decay: 0.05
schedule:
  frames: 20M
  update_every: 256
  target_every: 2560
  epsilon:
    frames: 5%
eval:
  every: 10%
checkpoint:
  every: 5%
log:
  every: 50k
