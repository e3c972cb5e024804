# @package _global_
# `make demo`: five settings and three seeds on synthetic images, in a few minutes on two cores.
name: demo
data:
  samples: 1000
  side: 24
optimizer:
  lr: 1e-2
trainer:
  max_epochs: 15
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - regularizer=dropout,rotaflip regularizer.rate=0,0.1,0.4 seed=0,1,2
