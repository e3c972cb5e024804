# @package _global_
# Gong et al. 2020: ResNet-18 with kernel stages 16-32-64-128, scored plain and on CIFAR-10-Noise.
defaults:
  - override /backbone: resnet18_narrow
  - override /conv: dgconv
  - override /augment: flip_crop
  - override /optimizer: sgd
  - override /data: cifar10

name: cifar10_dgfn
conv:
  width: stages
data:
  batch_size: 128
task:
  variants: [noise]
optimizer:
  nesterov: true
  weight_decay: 5e-4
  schedule: step
  gamma: 0.2
  every: [60, 120, 160]
trainer:
  max_epochs: 300
  monitor: val/accuracy
