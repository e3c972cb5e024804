name: densenet121
_target_: rfgabor.backbones.densenet.DenseNet
depths: [6, 12, 24, 16]
growth: 32
stem: imagenet # imagenet, cifar (no shrinking) or auto (cifar up to 64 pixels)
pretrained: false # true for ImageNet weights from the hub, or a local file
