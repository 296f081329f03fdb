# @package _global_
# ddqn train env=freeway recipe=der
# van Hasselt et al. 2019, "When to use parametric models in reinforcement learning?": Rainbow on 100k steps.
defaults: [rainbow, /schedule/atari_100k, _self_]

model:
  convs: [[32, 5, 5], [64, 5, 5]]
  hidden: [256]
agent:
  n_step: 20
  noisy_sigma: 0.1
buffer:
  capacity: 100k
optim:
  lr: 1e-4
schedule:
  epsilon: {start: 0, end: 0}
eval:
  every: 100%
checkpoint:
  every: 25%
log:
  every: 4000
