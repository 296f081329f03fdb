#!/bin/bash
# Trains one run for each seed. Each saves and continues after a time limit, requeue or preemption:
#   sbatch train.sbatch runs/pong env=pong recipe=double_dqn
#SBATCH --job-name=ddqn
#SBATCH --array=0-2
#SBATCH --time=4:00:00
#SBATCH --cpus-per-task=2
#SBATCH --mem=12G
#SBATCH --requeue
#SBATCH --signal=B:USR2@120
#SBATCH --open-mode=append

folder=$1
shift
trap 'out_of_time=1; kill -USR2 $run 2>/dev/null' USR2
trap 'kill -TERM $run 2>/dev/null' TERM

while true; do
  ddqn train "$@" "seed=$SLURM_ARRAY_TASK_ID" "run.dir=$folder/seed=$SLURM_ARRAY_TASK_ID" &
  run=$!
  while kill -0 $run 2>/dev/null; do wait $run; done  # a signal ends `wait` before the run has saved
  wait $run
  status=$?
  # Unless USR2 or TERM stopped the run, it has finished or failed, so the job ends too.
  [[ $status == 140 || $status == 143 ]] || exit $status
  [[ $out_of_time ]] && scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
  # Train until Slurm kills this job. A job that exits in a preemption's grace time is not requeued.
  out_of_time=
done
