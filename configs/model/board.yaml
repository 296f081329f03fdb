# Padded convolutions, for the board of a game.
defaults: [_base, _self_]

convs: [[32, 3, 1], [32, 3, 1], [32, 3, 1]]
padded: true
per_move: 64
hidden: [128]
norm: layer
split_streams: false
standardize_input: true
input_scale: 1
output_gain: 0.1
