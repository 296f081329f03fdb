"""Experience replay: a ring of single frames, and the ways to sample it."""
