"""The life of a run: building its parts, the loop, evaluations, and restoring it."""
