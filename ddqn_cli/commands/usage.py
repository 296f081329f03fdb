"""The text of `--help`."""

OVERVIEW = """\
Train Double DQN on Atari games.

  ddqn train recipe=smoke    check the installation, in a few seconds
  ddqn train env=pong        learn Pong, in minutes on a laptop
  ddqn evaluate RUN          play games with what a run has learned
  ddqn resume RUN            continue a run that was interrupted
  ddqn list                  the games, recipes and models

Settings are key=value. `ddqn COMMAND --help` lists the common ones.
"""

TRAIN = """\
Train an agent, in a new folder under outputs/. Ctrl-C saves and stops.

examples:
  ddqn train env=pong
  ddqn train env=breakout schedule.frames=5M env.sticky_prob=0.25
  ddqn train env=pong recipe=double_dqn device=cuda
  ddqn train env=pong agent.double=true,false seed=0,1,2 --multirun

choices (see `ddqn list`):
  env=        a game: pong, space_invaders, ALE/Breakout-v5, ...
  recipe=     quick (the default), smoke, dqn, double_dqn, double_dqn_tuned
  model=      small, nature
  buffer=     uniform, prioritized
  optim=      adam, rmsprop, sgd
  schedule=   quick, smoke, atari_100k, paper

common keys (`ddqn train --cfg job` shows them all):
  seed=0                  the same seed gives the same run
  run.dir=FOLDER          where to write; typed again, the command continues that run
  device=auto             cpu, cuda, cuda:N or mps
  schedule.frames=4M      the budget; also schedule.max_seconds, .max_episodes, .stop_score
  optim.lr=1e-4           the learning rate
  buffer.capacity=100k    replay size, in transitions
  eval.every=250k         also checkpoint.every and log.every; 0 is never

Lengths are in emulator frames: 4000000, 4e6, 4M, 10000steps, or 10% of the budget.
"""

RESUME = """\
Continue a run exactly where it stopped, with its saved settings.

examples:
  ddqn resume outputs/RUN
  ddqn resume outputs/RUN schedule.frames=4M     a longer budget
  ddqn resume outputs/RUN/checkpoints/250000     an older checkpoint, in a new folder

keys:
  schedule.frames, .max_seconds, .max_episodes, .stop_score
  device, precision, threads, deterministic
  eval.every, .episodes, .frames, .num_envs; checkpoint.*; log.every
  run.dir=FOLDER     continue in a new folder, and leave the old one as it is
  drop_replay=true   if the saved replay is damaged, go on without it (not exact)
"""

EVALUATE = """\
Play whole games with a run's latest weights, or with a weights file.

examples:
  ddqn evaluate outputs/RUN
  ddqn evaluate outputs/RUN/weights/best.safetensors episodes=100 output=scores.json

keys:
  episodes=30            how many games
  epsilon=0.05           the share of random actions; by default the run's eval.epsilon
  seed=0                 which games
  output=FILE            write the scores and the protocol as JSON
  env.sticky_prob=0.25   any env key that should differ from the run's evaluations
  device=auto, threads=auto, num_envs=5
"""

LIST = "List what env=, recipe= and model= can choose."
