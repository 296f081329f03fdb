"""What a sweep needs besides Hydra: its jobs' papers, their processes, and a watch on them."""
