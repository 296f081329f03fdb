# DeepMind's centred RMSProp, as in Mnih et al. 2015.
defaults: [_base, _self_]

name: DeepMindRMSprop
lr: 2.5e-4
eps: 9.765625e-6  # the paper's 0.01 / 32^2: it sums the loss over a batch, we average
