defaults:
  - train
  - _self_

run: ???
output: null

hydra:
  help:
    template: |
      Score a trained run on its own test part, or on other data.

        python -m rfgabor.evaluate run=RUN_DIR
        python -m rfgabor.evaluate run=RUN_DIR data=folder data.root=DIR

      run=DIR          a run folder
      output=DIR       by default, a folder of RUN_DIR/evaluations
      data=…, data.…   as for rfgabor.train; size and intensity are handled as in training
      task.eight_views=true, task.variants=[deform,noise], trainer.accelerator=cpu, trainer.devices=2
      trust=true       admit a run whose backbone or dataset is not part of rfgabor
