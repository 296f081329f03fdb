# ddqn train env=pong
#
# Every length and period is in emulator frames (4M, 250k, 10000steps, 10%); a period of 0 is never.
# Later entries beat earlier ones. The null slots are filled only from the command line, so that
# a group chosen there beats the recipe.
defaults:
  - model/small
  - optim/adam
  - schedule/quick
  - _self_
  - recipe: quick
  - env: null
  - model: null
  - buffer: null
  - optim: null
  - schedule: null
  - launcher: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
device: auto
precision: auto
threads: auto
overlap: false
deterministic: false
cuda_graphs: false
trust: false  # for commands that read import paths from a file; typed ones are always imported

run:
  dir: null
  label: null

# The no-op protocol of Mnih et al. 2015 and van Hasselt et al. 2016.
env:
  game: pong  # all that `env=<game>` sets; those choices are registered in compose.py
  id: null
  kwargs: {}
  options: {}
  spaces: null
  number_argument: null
  problem_seed: null
  wrappers: []
  action_mask: false
  mask_key: action_mask
  action_bins: 5
  most_combinations: 4096
  self_play: false
  show_seat: false
  scale_free: auto
  single_instance: false
  mode: null
  difficulty: null
  rom: null
  view: screen
  num_envs: 1
  workers: 0
  frame_skip: 4
  frame_stack: 4
  screen_size: ${model.native_screen}
  max_pool: true
  clip_rewards: true
  sticky_prob: 0.0
  noop_max: 30
  life_loss_terminal: true
  full_action_space: false
  max_episode_frames: 108000  # 30 minutes of play
  render: false

buffer:
  sampler: uniform
  capacity: 1M  # transitions
  store: auto
  # Used by the prioritized sampler; Schaul et al. 2016, proportional variant.
  alpha: 0.6
  beta: [[0, 0.4], [100%, 1.0]]
  priority_floor: 1e-3
  path: null
  kwargs: {}

agent:
  double: true
  dueling: false
  shared_bias: false
  noisy: false
  noisy_sigma: 0.5  # Fortunato et al. 2018
  head: q
  histogram_limit: auto
  atoms: 51  # these three are for c51; Bellemare et al. 2017
  v_min: -10
  v_max: 10
  quantiles: 16  # for qr and iqn
  munchausen: false
  munchausen_alpha: 0.9  # Vieillard et al. 2020
  munchausen_temperature: 0.03
  advantage_learning: 0.0
  gamma: 0.99
  n_step: 1
  batch_size: 32
  loss: auto
  weigh_before_clip: false
  target_tau: 1.0
  average_updates: 0
  random_hold: 1  # steps
  hold_exponent: 2.0
  cut_returns: false
  memory: false
  curiosity: 0
  caution: 0.0

loss:
  path: null
  kwargs: {}

transform:
  path: null
  kwargs: {}

aux:
  path: null
  kwargs: {}

explore:
  path: null
  kwargs: {}

callback:
  path: null
  kwargs: {}

eval:
  every: 1M
  episodes: 10
  frames: 0
  num_envs: 5
  epsilon: 0.001  # van Hasselt et al. 2016
  opponent: auto
  opening: 2  # moves
  env: {}
  baseline: null

checkpoint:
  every: 1M
  keep: 2
  replay: true
  refill: 5%

log:
  every: 10k
  info: []
  trackers: []

init:
  weights: null
  replay: null
  fresh_noise: false

data:
  path: null
  teacher: null
  episodes: 50
  only: false
  observation: null
  action: null
  episode: null
  terminated: null
  truncated: null
  next_observation: null
  reward: reward
  categories: []
  continued: null
  updates: 1000
  checksum: null

hydra:
  output_subdir: null
