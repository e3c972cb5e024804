# @package _global_
# Rotaflip's Table 2, Figures 3 and 6. Add backbone=denseunet for its DenseUnet.
defaults:
  - /experiment: endothelium_unet

name: endothelium_rates
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - data.fold=0,1,2,3,4 regularizer=rotaflip,dropout,both regularizer.rate=0,0.025,0.05,0.075,0.1,0.125,0.15,0.175,0.2
