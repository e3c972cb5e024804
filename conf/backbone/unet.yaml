name: unet
_target_: rfgabor.backbones.unet.UNet
widths: [32, 64, 96, 128]
kernel_size: 4
norm: true # batch normalization after each convolution
pretrained: false # there are no ImageNet weights for it
