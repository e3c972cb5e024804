# @package _global_
# DGFN's Table 2, Figures 1 and 4: two sets of about equal size, near 0.8 and 3 million parameters.
defaults:
  - /experiment: inbreast_dgfn

name: inbreast_convs
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - data.fold=0,1,2,3,4 conv=conv,dconv backbone.widths=[16,32,64,128],[32,64,128,256]
      - data.fold=0,1,2,3,4 conv=gconv,dgconv backbone.widths=[8,16,32,64],[16,32,64,128]
