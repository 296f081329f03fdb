# @package _global_
# ddqn train env=cartpole
# Gymnasium's CartPole-v1.
defaults: [/env/gym@_global_, _self_]

env:
  id: CartPole-v1
