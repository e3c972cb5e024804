defaults:
  - override /backbone@_global_.backbone: unet

name: segmentation
_target_: rfgabor.tasks.segmentation.SegmentationTask
crop: 240 # side of a training crop
crops_per_image: 2 # an epoch
tile: 1024 # larger images are predicted in overlapping tiles
dice_weight: 1.0 # of the soft Dice loss, beside cross-entropy
pixel_size: null # in µm, for cells per mm²; null reports cells per megapixel
