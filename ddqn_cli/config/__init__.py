"""Settings: every key, and how a command line and YAML files become their values."""
