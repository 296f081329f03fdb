# Every key of the group, so that choosing a schedule replaces all that a recipe had set.
frames: ???
warmup: ???
update_every: 4steps
updates: 1
target_every: ???
epsilon:
  start: 1.0
  end: 0.01
  frames: ???  # counted from the end of warm-up
  points: null
max_seconds: 0
max_episodes: 0
stop_score: null
