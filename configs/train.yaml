# ddqn train env=pong
#
# Every length and period is in emulator frames (4M, 250k, 10000steps, 10%); a period of 0 is never.
# Later entries beat earlier ones. The null slots are filled only from the command line, so that
# a group chosen there beats the recipe.
defaults:
  - env/_base
  - buffer/_base
  - model/small
  - optim/adam
  - schedule/quick
  - _self_
  - recipe: quick
  - env: pong
  - model: null
  - buffer: null
  - optim: null
  - schedule: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
device: auto
precision: auto
threads: auto
deterministic: false

run:
  dir: null

agent:
  double: true
  dueling: false
  shared_bias: false
  gamma: 0.99
  n_step: 1
  batch_size: 32
  loss: huber
  target_tau: 1.0

eval:
  every: 1M
  episodes: 10
  frames: 0
  num_envs: 5
  epsilon: 0.001  # van Hasselt et al. 2016
  env: {}

checkpoint:
  every: 1M
  keep: 2
  replay: true
  refill: 5%

log:
  every: 10k

init:
  weights: null
  replay: null

hydra:
  output_subdir: null
