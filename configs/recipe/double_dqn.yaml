# @package _global_
# ddqn train env=pong recipe=double_dqn
# van Hasselt et al. 2016, "Deep reinforcement learning with Double Q-learning": DQN's settings.
defaults: [dqn, _self_]

agent:
  double: true
