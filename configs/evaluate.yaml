# ddqn evaluate RUN_OR_WEIGHTS
episodes: 30
num_envs: 5
epsilon: null  # null: the run's eval.epsilon
seed: 0
device: auto
threads: auto
baseline: null
output: null
video: null
record: null
q_values: false
render: false
weights: latest
follow: false
trust: false
opponent: null
opening: null
env: {}  # what differs from the run's evaluation protocol
