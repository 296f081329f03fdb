# @package _global_
# ddqn train env=pong recipe=c51
# Bellemare et al. 2017, "A distributional perspective on reinforcement learning".
defaults: [dqn, _self_]

agent:
  head: c51
optim:
  name: Adam
  lr: 2.5e-4
  eps: 3.125e-4  # 0.01 / 32
  clip_norm: 10
schedule:
  epsilon:
    end: 0.01
eval:
  epsilon: 0.001
