"""A trainer for Double DQN and its descendants. The interface is the `ddqn` command."""
