# Mnih et al. 2015: three convolutions and 512 units, for 84x84 screens.
defaults: [_base, _self_]

convs: [[32, 8, 4], [64, 4, 2], [64, 3, 1]]
hidden: [512]
