# About a minute on a small task without frame skip.
defaults: [_base, _self_]

frames: 200k
warmup: 2000steps
update_every: 16steps
target_every: 320steps
epsilon:
  frames: 10%
