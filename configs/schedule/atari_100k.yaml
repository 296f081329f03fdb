# 100,000 steps with an update on each, with the periods of van Hasselt et al. 2019.
defaults: [_base, _self_]

frames: 100000steps
warmup: 1600steps
update_every: 1steps
target_every: 2000steps
epsilon:
  frames: 10%  # our choice: that paper explores with noisy layers
