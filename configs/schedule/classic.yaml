# About a minute on a small task without frame skip.
defaults: [_base, _self_]

frames: 100k
warmup: 2000steps
update_every: 8steps
target_every: 400steps
epsilon:
  frames: 10%
