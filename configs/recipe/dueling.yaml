# @package _global_
# ddqn train env=pong recipe=dueling
# Wang et al. 2016, "Dueling network architectures for deep reinforcement learning".
defaults: [double_dqn_tuned, _self_]

agent:
  dueling: true
  shared_bias: false
optim:
  lr: 6.25e-5
  clip_norm: 10
