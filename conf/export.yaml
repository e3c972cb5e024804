defaults:
  - command
  - _self_

run: ???
output: ???
trust: false

hydra:
  help:
    template: |
      Write a trained model as one ONNX file, and check it against onnxruntime.

        python -m rfgabor.export run=RUN_DIR output=model.onnx

      run=DIR      a run; a sweep, for its best setting's folds and seeds as an ensemble; or a list [a,b]
      trust=true   admit a run whose backbone is not part of rfgabor
