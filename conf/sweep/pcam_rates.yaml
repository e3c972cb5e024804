# @package _global_
# Rotaflip's Table 1, Figures 4 and 5, and agreement.
defaults:
  - /experiment: pcam_rotaflip

name: pcam_rates
hydra:
  mode: MULTIRUN
  sweeper:
    grids:
      - augment=none,dihedral regularizer=rotaflip,dropout regularizer.rate=0,0.05,0.1,0.15,0.2,0.3,0.4,0.5
