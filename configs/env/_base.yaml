# The no-op protocol of Mnih et al. 2015 and van Hasselt et al. 2016.
# `env=<game>` sets `game` alone; the games are registered in code.
game: pong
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
