name: timm
_target_: rfgabor.backbones.timm.Timm
pretrained: false  # true for timm's weights from the hub, or a local file
model: resnet50  # any name in timm.list_models()
