# One convolution, for boards and small grids such as MinAtar's.
defaults: [_base, _self_]

convs: [[16, 3, 1]]
hidden: [128]
norm: layer
split_streams: false
standardize_input: true
input_scale: 1
output_gain: 0.1
