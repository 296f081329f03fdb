# @package _global_
# ddqn train env=gym env.id=Acrobot-v1
# Any Gymnasium task, by env.id and env.kwargs.
defaults:
  - /model/auto
  - _self_
  - override /recipe: classic

env:
  game: gym
  problem_seed: 0
  action_mask: auto
  mask_key: auto
  most_combinations: auto
  self_play: auto
  show_seat: auto
  single_instance: auto
  view: auto
  frame_skip: 1
  frame_stack: auto
  screen_size: ${model.native_screen}
  max_pool: false
  clip_rewards: false
  sticky_prob: 0.0
  noop_max: 0
  life_loss_terminal: false
  full_action_space: false
