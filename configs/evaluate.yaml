# ddqn evaluate RUN_OR_WEIGHTS
episodes: 30
num_envs: 5
epsilon: null  # null: the run's eval.epsilon
seed: 0
device: auto
threads: auto
output: null
trust: false
env: {}  # what differs from the run's evaluation protocol
