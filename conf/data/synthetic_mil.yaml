defaults:
  - override /task@_global_.task: mil

name: synthetic_mil
_target_: rfgabor.data.synthetic.synthetic_mil
samples: 400
side: 64
tiles: 1  # above 1, a sample is a bag of up to this many images
seed: 0  # of the images themselves
