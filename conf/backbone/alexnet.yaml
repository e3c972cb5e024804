name: alexnet
_target_: rfgabor.backbones.alexnet.AlexNet
pretrained: false  # true for torchvision's ImageNet weights, or a local file
