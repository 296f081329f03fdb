# A network for 42x42 screens that a CPU trains quickly.
defaults: [_base, _self_]

convs: [[16, 6, 3], [32, 3, 2], [32, 3, 1]]
hidden: [256]
norm: layer
split_streams: false
standardize_input: true
input_scale: 12
output_gain: 0.1
native_screen: 42
