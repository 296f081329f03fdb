"""`ddqn explain`: what a policy goes by, and where it differs from a baseline."""

from ddqn_cli.errors import require_extra

require_extra("explain", "ddqn explain")
