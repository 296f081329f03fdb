"""What there is to look at: comparisons of runs, and videos of games."""
