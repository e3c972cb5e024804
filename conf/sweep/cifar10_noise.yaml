# @package _global_
# DGFN's Table 5 and Figure 7: two sets of about equal size, near 0.8 and 3 million parameters.
defaults:
  - /experiment: cifar10_dgfn

name: cifar10_noise
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - conv=conv,dconv backbone.widths=[16,32,64,128],[32,64,128,256]
      - conv=gconv,dgconv backbone.widths=[8,16,32,64],[16,32,64,128]
