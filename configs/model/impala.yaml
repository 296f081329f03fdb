# Espeholt et al. 2018's residual network, twice as wide and with spectral norm, as in BTR.
defaults: [_base, _self_]

convs: [[32, 3, 2], [64, 3, 2], [64, 3, 2]]
residual_blocks: 2
spectral_norm: true
pool_size: 6
hidden: [512]
