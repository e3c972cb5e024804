# Corneal endothelium: images/, gt/ and optionally roi/, or pairs such as 1.png and 1_seg.png.
defaults:
  - override /task@_global_.task: segmentation

name: endothelium
_target_: rfgabor.data.endothelium.endothelium
root: datasets/endothelium
subfolders: null  # what further folders are: patients or ignore
validation: false  # the paper trains on four folds and tests on the fifth
batch_size: 4
