name: resnet18
_target_: rfgabor.backbones.resnet.ResNet18
pretrained: false  # true for ImageNet weights from the hub, or a local file
trunk: 0  # load only the stem and this many stages (1 to 3), and freeze them; the rest start fresh, at any width
widths: [64, 128, 256, 512]  # DGFN's kernel stages, with conv.width=stages
stem: auto  # cifar keeps the image's size, imagenet shrinks it fourfold; auto is cifar up to 64 pixels
