# 200M frames, with the periods of Mnih et al. 2015.
defaults: [_base, _self_]

frames: 200M
warmup: 50000steps
target_every: 10000steps
epsilon:
  end: 0.1
  frames: 1000000steps
