# mlp, grid, board or small, whichever fits the task's observations.
defaults: [_base, _self_]

convs: auto
padded: auto
pool_size: auto
per_move: auto
hidden: auto
norm: auto
split_streams: auto
standardize_input: auto
input_scale: auto
subtract_background: auto
level_rows: auto
output_gain: auto
native_screen: auto
categories: auto
gated: true
