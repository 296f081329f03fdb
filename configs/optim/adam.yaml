# Adam, as Dopamine's DQN uses it.
defaults: [_base, _self_]

name: Adam
lr: 6.25e-5
eps: 1.5e-4
