# @package _global_
# ddqn train env=pong recipe=qr_dqn
# Dabney et al. 2018, "Distributional reinforcement learning with quantile regression".
defaults: [c51, _self_]

agent:
  head: qr
  quantiles: 201
optim:
  lr: 5e-5
