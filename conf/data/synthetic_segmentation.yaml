defaults:
  - override /task@_global_.task: segmentation

name: synthetic_segmentation
_target_: rfgabor.data.synthetic.synthetic_segmentation
samples: 30
side: 128  # images are 1 to 1.5 times this, each way
seed: 0  # of the images themselves
