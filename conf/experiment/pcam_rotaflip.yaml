# @package _global_
# Vigueras-Guillén et al. 2021, section 2.2.1, with the eight transforms as augmentation.
defaults:
  - override /backbone: densenet121
  - override /regularizer: rotaflip
  - override /augment: dihedral
  - override /optimizer: nadam
  - override /data: pcam

name: pcam_rotaflip
data:
  batch_size: 128
  balanced: true
task:
  eight_views: true
trainer:
  max_epochs: 300
  monitor: val/accuracy
