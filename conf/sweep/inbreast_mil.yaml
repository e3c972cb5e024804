# @package _global_
# DGFN's Table 3 and Figure 5, on networks that start from ImageNet.
defaults:
  - /experiment: inbreast_dgfn

name: inbreast_mil
backbone:
  pretrained: true
conv:
  width: physical
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - data.fold=0,1,2,3,4 backbone=alexnet,resnet18 task.pooling=max,sparse,label_assignment,attention conv=conv,dgconv
