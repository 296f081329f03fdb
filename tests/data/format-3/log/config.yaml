seed: 0
device: cpu
precision: auto
threads: 1
overlap: false
deterministic: false
cuda_graphs: false
env:
  game: gym
  id: log
  kwargs: {}
  options: {}
  spaces: '[{"Box":{"low":{"full":[[],-Infinity,"float32"]},"high":{"full":[[],Infinity,"float32"]}}},{"Category":{"values":["a","b"]}}]'
  number_argument: null
  problem_seed: 0
  wrappers: []
  action_mask: false
  mask_key: action_mask
  action_bins: 5
  most_combinations: 4096
  self_play: false
  show_seat: false
  scale_free: true
  single_instance: false
  mode: null
  difficulty: null
  rom: null
  view: vector
  num_envs: 1
  workers: 0
  frame_skip: 1
  frame_stack: 1
  screen_size: 84
  max_pool: false
  clip_rewards: false
  sticky_prob: 0.0
  noop_max: 0
  life_loss_terminal: false
  full_action_space: false
  max_episode_frames: 100000
  render: false
model:
  convs: []
  padded: false
  residual_blocks: 0
  spectral_norm: false
  pool_size: 0
  per_move: 0
  hidden: [4]
  activation: relu
  norm: layer
  split_streams: false
  standardize_input: true
  input_scale: 0.25
  subtract_background: false
  level_rows: false
  squash_input: true
  categories: false
  gated: true
  initializer: torch
  output_gain: 0.1
  native_screen: 84
  path: null
  kwargs: {}
buffer:
  sampler: uniform
  capacity: 100
  alpha: 0.6
  beta: 1.0
  priority_floor: 0.001
  store: auto
  path: null
  kwargs: {}
schedule:
  frames: 40
  warmup: 0
  update_every: 1
  updates: 1
  target_every: 20
  epsilon:
    start: 0.05
    end: 0.01
    frames: 10%
    points: null
  max_seconds: 0.0
  max_episodes: 0
  stop_score: null
agent:
  double: true
  dueling: true
  shared_bias: false
  noisy: false
  noisy_sigma: 0.5
  head: scaled
  histogram_limit: null
  atoms: 51
  v_min: -200.0
  v_max: 200.0
  quantiles: 16
  munchausen: false
  munchausen_alpha: 0.9
  munchausen_temperature: 0.03
  advantage_learning: 0.0
  gamma: 0.95
  n_step: 1
  batch_size: 4
  loss: huber
  weigh_before_clip: false
  target_tau: 1.0
  average_updates: 0
  random_hold: 1
  hold_exponent: 2.0
  cut_returns: false
  memory: false
  curiosity: 0.0
  caution: 6.0
optim:
  name: AdamW
  lr: 0.002
  lr_factor: [[0, 1.0], [100%, 0.02]]
  eps: 2.0e-05
  weight_decay: 0.05
  kwargs: {}
  clip_norm: 0.0
  clip_value: 0.0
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
  every: 0
  episodes: 10
  frames: 0
  num_envs: 5
  epsilon: 0.0
  opponent: []
  opening: 2
  env: {}
  baseline: null
checkpoint:
  every: 0
  keep: 2
  replay: false
  refill: 5%
log:
  every: 1%
  info: []
  trackers: []
init:
  weights: null
  replay: null
  fresh_noise: false
data:
  path: log.csv
  teacher: null
  episodes: 50
  only: true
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
  checksum: 5ec594c86e7a5ee7
