# Hydra's own settings, for every command.
defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null # a folder is written to only once it is known to be this run's
  run:
    dir: . # for train, stands for outputs/<the run's name>
  help:
    footer: --hydra-help lists Hydra's own flags.
