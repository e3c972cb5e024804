defaults:
  - default

app_name: rfgabor
header: |
  Train a model, or with -m a sweep of them. The same command resumes an unfinished run and skips a finished one.

    python -m rfgabor.train +experiment=pcam_rotaflip data.root=DIR
    python -m rfgabor.train data=folder data.root=DIR regularizer=rotaflip
    python -m rfgabor.train -m data=table data.file=labels.csv regularizer=none,rotaflip seed=0,1,2
footer: |
  conf/train.yaml says what each key means. --hydra-help lists Hydra's own flags.
