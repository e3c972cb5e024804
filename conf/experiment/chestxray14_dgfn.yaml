# @package _global_
# Gong et al. 2020, "off the shelf". Add backbone.pretrained=true to start from ImageNet.
defaults:
  - override /backbone: densenet121
  - override /conv: dgconv
  - override /augment: flip_rotate
  - override /optimizer: sgd
  - override /task: mil
  - override /data: chestxray14

name: chestxray14_dgfn
optimizer:
  lr: 1e-3
  schedule: plateau
trainer:
  max_epochs: 100
  patience: 5
