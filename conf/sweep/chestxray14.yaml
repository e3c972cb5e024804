# @package _global_
# DGFN's Table 4 and Figure 6.
defaults:
  - /experiment: chestxray14_dgfn

name: chestxray14
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - conv=conv,dgconv backbone.pretrained=false,true
