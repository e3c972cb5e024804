# @package _global_
defaults:
  - endothelium_unet
  - override /backbone: denseunet

name: endothelium_denseunet
regularizer:
  rate: 0.025
