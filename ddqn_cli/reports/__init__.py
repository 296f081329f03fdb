"""What is made of runs and weights afterwards: comparisons, pictures and exported policies."""
