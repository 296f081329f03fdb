# Plain stochastic gradient descent.
defaults: [_base, _self_]

name: SGD
lr: 1e-2
