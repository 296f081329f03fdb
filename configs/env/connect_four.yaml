# @package _global_
# ddqn train env=connect_four
# PettingZoo's Connect Four, by self-play.
defaults: [/env/gym@_global_, _self_]

env:
  id: classic/connect_four-v3
