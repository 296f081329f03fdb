# @package _global_
# ddqn train env=pong recipe=double_dqn_tuned
# van Hasselt et al. 2016, the tuned variant: rarer target copies, less exploration, a shared bias.
defaults: [double_dqn, _self_]

agent:
  shared_bias: true
schedule:
  target_every: 30000steps
  epsilon:
    end: 0.01
eval:
  epsilon: 0.001
