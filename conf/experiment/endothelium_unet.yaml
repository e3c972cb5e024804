# @package _global_
# Vigueras-Guillén et al. 2021, section 2.2.2, at the Rotaflip rate that did best in its Table 2.
defaults:
  - override /regularizer: rotaflip
  - override /augment: dihedral
  - override /optimizer: nadam
  - override /data: endothelium

name: endothelium_unet
regularizer:
  rate: 0.05
task:
  dice_weight: 0
trainer:
  max_epochs: 300
