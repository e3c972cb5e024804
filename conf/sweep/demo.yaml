# @package _global_
# `make demo`: three settings and three seeds on synthetic images, in a few minutes on two cores.
name: demo
trainer:
  max_epochs: 6
logger:
  mode: offline
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - regularizer=none,dropout,rotaflip seed=0,1,2
