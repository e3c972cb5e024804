name: densenet_small
_target_: rfgabor.backbones.densenet.DenseNet
depths: [2, 4, 4]
growth: 8
stem: auto
pretrained: false
