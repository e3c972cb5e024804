# The DGFN paper's kernel stages.
defaults:
  - resnet18

widths: [16, 32, 64, 128]
