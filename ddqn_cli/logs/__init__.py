"""Logs of past decisions: reading them, writing them, and judging a policy by them."""
