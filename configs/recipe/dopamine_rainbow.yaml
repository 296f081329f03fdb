# @package _global_
# ddqn train env=breakout recipe=dopamine_rainbow
# Castro et al. 2018, "Dopamine": its Rainbow, which has no double target, dueling or noise.
defaults: [dopamine_dqn, _self_]

model:
  initializer: fan_in
agent:
  head: c51
  loss: auto
  n_step: 3
buffer:
  sampler: prioritized
  alpha: 0.5
  beta: 0.5
  priority_floor: 1e-10
