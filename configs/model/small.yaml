# A network for 40x40 screens that a CPU trains quickly.
defaults: [_base, _self_]

convs: [[16, 4, 2], [32, 3, 2], [32, 3, 1], [64, 3, 1]]
pool_size: 2
hidden: [256]
norm: layer
split_streams: false
input_scale: 24
subtract_background: true
level_rows: true
output_gain: 0.1
native_screen: 40
