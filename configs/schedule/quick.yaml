# Minutes on a laptop.
defaults: [_base, _self_]

frames: 1M
warmup: 16k
update_every: 32
target_every: 3200
epsilon:
  frames: 80k
