"""The text of `--help`."""

OVERVIEW = """\
Train Double DQN and its descendants, on Atari games and Gymnasium tasks.

  ddqn evaluate demo         play Pong with the agent that is shipped; render=true shows it
  ddqn train recipe=smoke    check the installation, in a few seconds
  ddqn train env=pong        learn Pong, in minutes on a laptop
  ddqn train env=cartpole    learn CartPole, in under a minute
  ddqn evaluate RUN          play episodes with what a run has learned
  ddqn play RUN              play against it, after env=tictactoe or env=connect_four
  ddqn resume RUN            continue a run or a sweep that was interrupted
  ddqn report FOLDER         tables, plots and a page for runs and sweeps
  ddqn explain RUN           a page on what the policy does
  ddqn tune env=cartpole     search for better settings, and check them on new seeds
  ddqn plan env=pong         the time, memory and disk that `ddqn train` would take
  ddqn export RUN output=F   write the policy as the ONNX file F
  ddqn sequence TASK TASK    one agent learns several tasks in turn
  ddqn list                  the games, suites, recipes and models
  ddqn doctor                check and time this machine, in about a minute
  ddqn completion bash       make Tab complete commands, keys and games

Settings are key=value. `ddqn COMMAND --help` lists the common ones.
"""

TRAIN = """\
Train an agent, in a new folder under outputs/. Ctrl-C saves and stops.

examples:
  ddqn train env=pong
  ddqn train env=breakout schedule.frames=5M env.sticky_prob=0.25
  ddqn train env=pong recipe=double_dqn device=cuda
  ddqn train env=pong agent.head=iqn agent.noisy=true
  ddqn train env=gym env.id=Acrobot-v1
  ddqn train env=pong agent.double=true,false seed=0,1,2 --multirun launcher=joblib
  ddqn train --config-name outputs/RUN/config.yaml seed=1

choices (see `ddqn list`):
  env=        a game: pong, space_invaders, ALE/Breakout-v5, ...; cartpole; gym with env.id=ID
              by self-play: tictactoe, connect_four, or a PettingZoo game's env.id
              with --multirun, a suite: atari5, atari10, atari100k, atari57
  recipe=     quick (the default), strong, classic (for Gymnasium), smoke, dqn, rainbow, ...
  model=      small, nature, impala, mlp, grid, board
  buffer=     uniform, prioritized
  optim=      adam, rmsprop, sgd
  schedule=   quick, classic, smoke, atari_100k, paper
  launcher=   with --multirun: joblib (side by side) or slurm; by default, in turn

common keys (`ddqn train --cfg job` shows them all):
  seed=0                  the same seed gives the same run
  run.dir=FOLDER          where to write; typed again, the command continues that run
  run.label=NAME          the method's name in reports
  device=auto             cpu, cuda, cuda:N or mps
  threads=auto            PyTorch's threads; env.workers=auto plays on the other cores
  schedule.frames=4M      the budget; also schedule.max_seconds, .max_episodes, .stop_score
  optim.lr=1e-4           the learning rate
  buffer.capacity=500k    the replay buffer's size, in transitions
  eval.baseline=mod:rule  a rule, or another run, to compare with at each evaluation
  eval.every=250k         also checkpoint.every and log.every; 0 is never
  env.render=true         watch it learn, in a window
  log.info=[cost]         log these entries of the task's info at each episode's end
  log.trackers=[wandb]    also send the metrics there, or to mlflow
  model.path=module:Name  your own network; also loss, transform, aux, explore, buffer and
                          callback, each with its .path and .kwargs.*

Lengths are in emulator frames: 4000000, 4e6, 4M, 10000steps, or 10% of the budget.
"""

RESUMABLE_KEYS = "<the keys whose role is RESUMABLE>"
RESUME = f"""\
Continue a run, or every job of a sweep, exactly where it stopped, with its saved settings.

examples:
  ddqn resume outputs/RUN
  ddqn resume outputs/RUN schedule.frames=4M     a longer budget
  ddqn resume outputs/RUN/checkpoints/250000     an older checkpoint, in a new folder
  ddqn resume outputs/SWEEP launcher=joblib      every job, side by side

keys:
  {RESUMABLE_KEYS}
  log.trackers=[...] a tracker starts only if you name it again
  run.label=NAME     the method's name in reports
  run.dir=FOLDER     continue in a new folder, and leave the old one as it is
  drop_replay=true   if the saved replay is damaged, go on without it (not exact)
  trust=true         allow the code and the environment variables that the run names
"""

EVALUATE = """\
Play whole episodes with a run's latest weights, or with a weights file.

examples:
  ddqn evaluate outputs/RUN
  ddqn evaluate outputs/RUN/weights/best.safetensors episodes=100 output=scores.json
  ddqn evaluate outputs/RUN episodes=1 video=game.mp4 q_values=true

keys:
  episodes=30            how many episodes
  epsilon=0.05           the share of random actions; by default the run's eval.epsilon
  seed=0                 which episodes
  baseline=module:rule   also play a rule, or another run, on the same episodes
  output=FILE            write the scores and the protocol as JSON
  video=FILE             record the first episode, as .mp4, .webm or .gif
  q_values=true          with the agent's values beside it, or beside the window
  render=true            watch in a window
  weights=latest         or best, or all: the run's curve, with a point for each checkpoint
  follow=true            the curve of a live run, as it grows
  opponent=search:4      in a two-player game; or random, module:function, a run, or a list
  env.sticky_prob=0.25   any env key that should differ from the run's evaluations
  trust=true             allow the code and the environment variables that the weights name
  device=auto, threads=auto, num_envs=5, env.workers=0
"""

PLAY = """\
Play a two-player game against a run's latest weights, or against a weights file.

examples:
  ddqn play outputs/RUN
  ddqn play outputs/RUN seat=second render=true

At your turn, type a move's number, or undo, hint, swap, new or quit.

keys:
  seat=first     or second
  render=true    play by mouse, in a window
  video=FILE     record the last game, as .mp4, .webm or .gif
  seed=0         which dice and cards; by default, others each time
  trust=true     allow the code and the environment variables that the weights name
"""

SEQUENCE = """\
One agent learns the tasks in turn, and is scored on all of them after each.

examples:
  ddqn sequence pong@500k breakout@1M
  ddqn sequence MinAtar/Asterix-v0 MinAtar/Seaquest-v0 keep_replay=true

A task is an Atari game, cartpole or a Gymnasium id, with its budget in frames after an @.

keys:
  keep_replay=false   whether a task begins with the replay of the one before
  run.dir=FOLDER      where to write; typed again, the command continues that sequence
  any key of `ddqn train`, for every task
"""

REPORT = """\
Compare runs, live or finished. Runs that differ only in task and seed are one variant.

examples:
  ddqn report outputs/SWEEP
  ddqn report outputs/RUN outputs/OTHER output=comparison

keys:
  output=DIR              for report.html, tables and plots; by default FOLDER/report
  baseline=LABEL          the variant that the others are compared with
  baseline=module:rule    or a rule or a run, against which each run is played; see trust=true
  published=auto          Dopamine's curves to show: dqn,dqn_adam,c51,qr_dqn,iqn,rainbow or none
"""

EXPLAIN = """\
Write a page on what a policy goes by, and on where it differs from a baseline.

example:
  ddqn explain outputs/RUN baseline=inventory:rule

keys:
  output=DIR             for explain.html and its pictures; by default RUN/explain
  baseline=module:rule   a rule, or another run; by default the run's eval.baseline
  leaves=12              the size of the tree that imitates the policy
  episodes=30, seed=0, weights=latest, trust=true and the env keys, as for `ddqn evaluate`
"""

TUNE = """\
Search for better settings, and train the best and the default on new seeds to check the gain.

examples:
  ddqn tune env=gym env.id=Acrobot-v1 launcher=joblib run.dir=tuned
  ddqn tune env=cartpole agent.n_step=1,3,5 'optim.lr=tag(log,interval(1e-4,1e-2))'
  ddqn train --config-name tuned/best.yaml

keys:
  tune.trials=16   the settings to try, of which the default is the first
  tune.seeds=5     the new seeds of the check
  run.dir=FOLDER   where to write; typed again, the command continues that search
  any key of `ddqn train`. One value is kept fixed, and several are searched. Without any such,
  the search is over the discount, n_step, the learning rate, the target's period and random holds.
"""

PLAN = """\
Time a few seconds of a run or a sweep, and say what all of it would take. Nothing is written.

examples:
  ddqn plan env=breakout recipe=rainbow
  ddqn plan env=atari5 seed=0,1,2 --multirun launcher=joblib

It takes the keys of `ddqn train`.
"""

EXPORT = """\
Write a policy as one ONNX file, which runs without ddqn or PyTorch.

example:
  ddqn export outputs/RUN output=pong.onnx

keys:
  output=FILE.onnx
  trust=true         allow the code and the environment variables that the weights name
"""

DOCTOR = """\
Say what this machine has and what ddqn will use. Check each fast path against the plain one, and
a resume, and name the fastest settings. It takes about a minute, and writes nothing that lasts.

The exit status is 0 if the defaults work. Its output is what a bug report needs.
"""

LIST = "List what env=, recipe= and model= can choose."

COMPLETION = """\
Print the code that makes Tab complete commands, keys and games.

Add its line to your shell's start-up file:
  eval "$(ddqn completion bash)"    ~/.bashrc
  eval "$(ddqn completion zsh)"     ~/.zshrc, after compinit
  ddqn completion fish | source     ~/.config/fish/config.fish
"""
