name: denseunet
_target_: rfgabor.backbones.denseunet.DenseUnet
depths: [6, 12, 24, 48] # down to the bottom; the way up mirrors them
growth: 8
kernel_size: 4
pretrained: false # there are no ImageNet weights for it
