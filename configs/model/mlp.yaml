# Dense layers alone, for vectors.
defaults: [_base, _self_]

convs: []
hidden: [128, 128]
norm: layer
split_streams: false
standardize_input: true
input_scale: 0.25
output_gain: 0.1
