"""Everything that a run writes: its folder, and the terminal."""
