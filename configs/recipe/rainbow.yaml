# @package _global_
# ddqn train env=pong recipe=rainbow
# Hessel et al. 2018, "Rainbow: combining improvements in deep reinforcement learning".
defaults: [c51, _self_]

agent:
  double: true
  dueling: true
  noisy: true
  n_step: 3
buffer:
  sampler: prioritized
  alpha: 0.5
optim:
  lr: 6.25e-5
  eps: 1.5e-4
schedule:
  warmup: 20000steps
  target_every: 8000steps
  epsilon: {start: 0, end: 0}
