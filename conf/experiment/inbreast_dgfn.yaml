# @package _global_
# Gong et al. 2020: ResNet-18 with kernel stages 16-32-64-128, scored plain and on INbreast-Deform.
defaults:
  - override /backbone: resnet18_narrow
  - override /conv: dgconv
  - override /augment: mammogram
  - override /optimizer: adam
  - override /task: mil
  - override /data: inbreast

name: inbreast_dgfn
conv:
  width: stages
task:
  variants: [deform]
optimizer:
  lr: 1e-4
  weight_decay: 5e-5
  schedule: step
  gamma: 0.9
  every: 100
trainer:
  max_epochs: 1000
