# Minutes on a laptop.
defaults: [_base, _self_]

frames: 1.5M
warmup: 16k
update_every: 64
target_every: 1280
epsilon:
  start: 0.6  # held actions make the share of random steps about 0.8
  frames: 10%
