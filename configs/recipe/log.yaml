# @package _global_
# ddqn train data.path=log.csv
# The default for learning from a log alone. Nothing is played, so a frame stands for one update.
defaults: [/schedule/classic, _self_]

env:
  num_envs: 1
  max_episode_frames: 100000steps  # only for a task without a time limit of its own
schedule:
  frames: 5000steps
  warmup: 0
  update_every: 1steps
  target_every: 20steps
agent:
  dueling: true
  head: scaled
  gamma: auto
  n_step: 1
  batch_size: 128
  v_min: -200
  v_max: 200
buffer:
  capacity: 200k
  beta: auto
optim:
  name: AdamW
  lr: 2e-3
  eps: 2e-5
  weight_decay: 0.05
  lr_factor: [[0, 1.0], [100%, 0.02]]
eval:
  every: 50%
  epsilon: 0
checkpoint:
  every: 50%
  replay: false  # it is the log, which a resume reads again
log:
  every: 1%
