# @package _global_
# Beyond the paper: a short recipe, from scratch, chosen on validation. docs/results.md has the candidates.
defaults:
  - override /augment: stain
  - override /data: pcam

name: pcam_best
backbone:
  depths: [3, 6, 8]
  growth: 16
task:
  eight_views: true
optimizer:
  lr: 3e-3
  warmup_epochs: 0.5
trainer:
  max_epochs: 10
