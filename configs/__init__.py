"""The shipped settings. Hydra finds them through this package."""
