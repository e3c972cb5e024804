defaults:
  - command
  - _self_

run: ???
input: ???
output: ???
eight_views: false
pictures: true
batch_size: null
accelerator: auto
trust: false

hydra:
  help:
    template: |
      Write predictions.csv, and masks or heat maps, for a file or all the images under a folder.

        python -m rfgabor.predict run=RUN_DIR input=FILE_OR_DIR output=DIR

      run=DIR            a run; a sweep, for its best setting's folds and seeds as an ensemble; or a list [a,b]
      eight_views=true   average over the eight rotations and reflections
      pictures=false     write no overlays or heat maps
      batch_size=N       by default, chosen from the image size
      accelerator=cpu    by default, a GPU if there is one
      trust=true         admit a run whose backbone is not part of rfgabor
