# A few seconds.
defaults: [_base, _self_]

frames: 2000
warmup: 400
update_every: 32
target_every: 320
epsilon:
  frames: 800
