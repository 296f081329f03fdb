# @package _global_
# ddqn train env=breakout recipe=strong
# For a night or a GPU: the default with a wider network, a slower rate and 20M frames.
defaults: [quick, _self_]

model:
  convs: [[32, 4, 2], [64, 3, 2], [64, 3, 1], [128, 3, 1]]
  pool_size: 3
  hidden: [512]
buffer:
  capacity: 1M
optim:
  lr: 7e-4
  weight_decay: 0.05
schedule:
  frames: 20M
  target_every: 3200
  epsilon:
    frames: 5%
eval:
  every: 10%
checkpoint:
  every: 5%
log:
  every: 50k
