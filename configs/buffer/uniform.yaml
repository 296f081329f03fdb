sampler: uniform
