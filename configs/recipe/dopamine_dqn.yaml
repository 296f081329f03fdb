# @package _global_
# ddqn train env=breakout recipe=dopamine_dqn
# Castro et al. 2018, "Dopamine": the settings behind its curves of DQN with Adam and squared error.
defaults: [/model/nature, /optim/adam, /schedule/paper, _self_]

env:
  screen_size: 84
  sticky_prob: 0.25
  noop_max: 0
  life_loss_terminal: false
model:
  padded: true
  initializer: xavier
agent:
  double: false
  loss: mse
schedule:
  warmup: 20000steps
  target_every: 8000steps
  epsilon:
    end: 0.01
    frames: 250000steps
eval:
  episodes: 0
  frames: 500k
log:
  every: 100k
