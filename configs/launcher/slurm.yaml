# @package _global_
# ddqn train seed=0,1,2 --multirun launcher=slurm hydra.launcher.partition=NAME
# A Slurm job for each run, which saves and is requeued at a time limit or a preemption.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    name: ddqn
    timeout_min: 240
    signal_delay_s: 120  # the warning before the time limit
    cpus_per_task: 2
    mem_gb: 12
    additional_parameters:
      requeue: true  # which a cluster need not allow by default
