# @package _global_
# ddqn train env=pong recipe=dqn
# Mnih et al. 2015, "Human-level control through deep reinforcement learning".
defaults: [/model/nature, /optim/rmsprop, /schedule/paper, _self_]

env:
  screen_size: 84
agent:
  double: false
  loss: huber
eval:
  episodes: 0
  frames: 500k
  epsilon: 0.05
log:
  every: 100k
