# Minutes on a laptop.
defaults: [_base, _self_]

frames: 1.2M
warmup: 16k
update_every: 64
target_every: 3200
epsilon:
  frames: 80k
