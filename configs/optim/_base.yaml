# Every key of the group, so that choosing an optimiser replaces all that a recipe had set.
name: ???
lr: ???
lr_factor: 1.0
eps: null
weight_decay: null
kwargs: null  # null wipes a recipe's arguments; merging {} would keep them
clip_norm: 0
clip_value: 0
