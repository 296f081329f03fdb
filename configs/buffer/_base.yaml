sampler: uniform
capacity: 1M  # transitions
# Used by the prioritized sampler; Schaul et al. 2016, proportional variant.
alpha: 0.6
beta: [[0, 0.4], [100%, 1.0]]
priority_floor: 1e-3
