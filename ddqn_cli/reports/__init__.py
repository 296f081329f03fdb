"""Runs compared: statistics, tables, plots and a page."""
