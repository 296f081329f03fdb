# @package _global_
# ddqn train env=pong recipe=iqn
# Dabney et al. 2018, "Implicit quantile networks for distributional reinforcement learning".
defaults: [qr_dqn, _self_]

agent:
  head: iqn
  quantiles: 64
optim:
  clip_norm: 0
schedule:
  warmup: 20000steps
