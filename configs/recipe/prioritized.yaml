# @package _global_
# ddqn train env=pong recipe=prioritized
# Schaul et al. 2016, "Prioritized experience replay": the proportional variant on Double DQN.
defaults: [double_dqn_tuned, _self_]

agent:
  weigh_before_clip: true  # as DQN Zoo does
buffer:
  sampler: prioritized
optim:
  lr: 6.25e-5
  eps: 6.103515625e-7  # a sixteenth of DQN's, as the rate is a quarter
eval:
  epsilon: 0.01
