# @package _global_
# ddqn train env=tictactoe
# PettingZoo's tic-tac-toe, by self-play.
defaults: [/env/gym@_global_, _self_]

env:
  id: classic/tictactoe-v3
