"""Environments, and several of them stepped together."""
