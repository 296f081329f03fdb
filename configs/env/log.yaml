# @package _global_
# ddqn train data.path=log.csv
# No simulator: the observations and the actions are those of the log that data.path names.
defaults:
  - /env/gym@_global_
  - _self_
  - override /recipe: log

env:
  id: log
  action_mask: false
  single_instance: false
