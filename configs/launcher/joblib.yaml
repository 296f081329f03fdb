# @package _global_
# ddqn train seed=0,1,2 --multirun launcher=joblib
# Jobs side by side on this machine: as many as its cores and memory take, or hydra.launcher.n_jobs.
defaults:
  - override /hydra/launcher: joblib
