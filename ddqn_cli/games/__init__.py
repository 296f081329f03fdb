"""Two-player games: opponents, matches, ratings, and play against a person."""
