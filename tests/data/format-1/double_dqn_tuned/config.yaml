seed: 0
device: cpu
precision: fp32
threads: 1
deterministic: false
cuda_graphs: false
env:
  game: pong
  id: null
  kwargs: {}
  view: screen
  num_envs: 2
  workers: 0
  frame_skip: 4
  frame_stack: 4
  screen_size: 12
  max_pool: true
  clip_rewards: true
  sticky_prob: 0.0
  noop_max: 30
  life_loss_terminal: true
  full_action_space: false
  max_episode_frames: 200
  render: false
model:
  convs: [[2, 4, 4]]
  residual_blocks: 0
  spectral_norm: false
  pool_size: 0
  hidden: [4]
  activation: relu
  norm: none
  split_streams: true
  standardize_input: false
  input_scale: 255.0
  subtract_background: false
  output_gain: 1.0
  native_screen: 84
  path: null
  kwargs: {}
buffer:
  sampler: uniform
  capacity: 120
  alpha: 0.6
  beta: [[0, 0.4], [800, 1.0]]
  priority_floor: 0.001
  store: auto
schedule:
  frames: 800
  warmup: 200
  update_every: 32
  updates: 1
  target_every: 320
  epsilon:
    start: 1.0
    end: 0.01
    frames: 200
    points: null
  max_seconds: 0.0
  max_episodes: 0
  stop_score: null
agent:
  double: true
  dueling: false
  shared_bias: true
  noisy: false
  noisy_sigma: 0.5
  head: q
  histogram_limit: 50.0
  atoms: 51
  v_min: -10.0
  v_max: 10.0
  quantiles: 16
  munchausen: false
  munchausen_alpha: 0.9
  munchausen_temperature: 0.03
  advantage_learning: 0.0
  gamma: 0.99
  n_step: 1
  batch_size: 4
  loss: huber
  target_tau: 1.0
  random_hold: 1
optim:
  name: DeepMindRMSprop
  lr: 0.00025
  lr_factor: 1.0
  eps: 9.765625e-06
  weight_decay: null
  kwargs: {}
  clip_norm: 0.0
  clip_value: 0.0
loss:
  path: null
  kwargs: {}
callback:
  path: null
  kwargs: {}
eval:
  every: 400
  episodes: 1
  frames: 0
  num_envs: 5
  epsilon: 0.001
  env: {}
checkpoint:
  every: 600
  keep: 2
  replay: true
  refill: 40
log:
  every: 200
init:
  weights: null
  replay: null
  fresh_noise: false
