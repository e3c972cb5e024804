# @package _global_
# Beyond the paper: a short recipe, from scratch, chosen on validation. docs/results.md has the candidates.
defaults:
  - override /augment: stain
  - override /optimizer: muon
  - override /data: pcam

name: pcam_best
backbone:
  stem: cifar # the first block sees every pixel
  depths: [1, 2, 4, 8, 8]
task:
  eight_views: true
optimizer:
  warmup_epochs: 0.5
trainer:
  max_epochs: 10
