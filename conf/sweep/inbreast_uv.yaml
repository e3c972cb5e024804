# @package _global_
# DGFN's Table 1.
defaults:
  - /experiment: inbreast_dgfn

name: inbreast_uv
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - data.fold=0,1,2,3,4 conv.orientations=4 conv.scales=1,2,3,4,5
      - data.fold=0,1,2,3,4 conv.orientations=2,3,4,5,6,7 conv.scales=4
