sampler: prioritized
