# Every key of the group, so that choosing a model replaces all that a recipe had set.
convs: ???  # [channels, kernel, stride] for each layer
padded: false
residual_blocks: 0
spectral_norm: false
pool_size: 0
per_move: 0
hidden: ???
activation: relu
norm: none
split_streams: true
standardize_input: false
input_scale: 255
subtract_background: false
level_rows: false
squash_input: auto
categories: false
gated: false
initializer: torch
output_gain: 1.0
native_screen: 84
path: null
kwargs: null  # null wipes a recipe's arguments; merging {} would keep them
