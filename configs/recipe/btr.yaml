# @package _global_
# ddqn train env=pong recipe=btr device=cuda
# Clark et al. 2025, "Beyond the Rainbow": IMPALA, IQN and Munchausen, with sticky actions.
defaults: [rainbow, /model/impala, _self_]

env:
  num_envs: 64
  sticky_prob: 0.25
  noop_max: 0
  life_loss_terminal: false
agent:
  double: false
  munchausen: true
  head: iqn
  quantiles: 8
  gamma: 0.997
  batch_size: 256
buffer:
  capacity: 1048576
  alpha: 0.2
  beta: 0.2  # nominally 0.45, but this is the exponent that the authors' replay uses
optim:
  lr: 1e-4
  eps: 1.953125e-5  # 0.005 / 256
schedule:
  warmup: 200000steps
  update_every: 64steps
  target_every: 32000steps
  epsilon:
    start: 1.0  # these two count only where the points are turned off
    end: 0.01
    # 0.01 + 0.99 exp(-frames / 8M), and none from half of the paper's budget on.
    points: [[0, 1], [2M, 0.781], [4M, 0.61], [8M, 0.374], [12M, 0.231], [16M, 0.144],
             [24M, 0.059], [32M, 0.028], [48M, 0.012], [100M, 0.01], [100M, 0]]
eval:
  episodes: 100
  frames: 0
  num_envs: 20
  epsilon: 0.01
