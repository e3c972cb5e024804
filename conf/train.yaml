# Every key that the options of a group share, with its default. docs/configuration.md has the groups.
defaults:
  - command
  - _self_
  - backbone: densenet_small
  - conv: conv
  - regularizer: none
  - augment: none
  - optimizer: adamw
  - trainer: fast
  - logger: wandb
  - task: classification # after the groups that a task overrides, and before data, which may override the task
  - data: synthetic
  - override hydra/sweeper: grids
  - override hydra/launcher: local

name: null # labels a sweep's folder and wandb group; experiments and sweeps set it
seed: 0 # initialization, order, augmentation and regularizer; splits have data.split_seed
resume: null # a run folder to continue or extend, even if settings or code have changed
trust: false # let a stored run build classes from outside rfgabor

data:
  root: null # the dataset's folder
  file: null # data=table: the CSV, TSV or Excel file
  columns: # data=table: other headers, as data.columns.label=Diagnosis
    {image: null, label: null, mask: null, roi: null, patient: null, split: null, bag: null}
  allow_missing: false # train on the listed images that are present
  patient_pattern: null # a regular expression that finds the patient in a file name
  download: true
  cache: null # where packed images go; null is $RFGABOR_CACHE, else the user's cache folder
  size: null # pixels a side, or [height, width]; null is read from the images
  fit: resize # resize, pad or crop
  foreground: false # crop to the Otsu foreground first
  channels: null # 1 or 3; null is read from the images
  folds: 5
  fold: 0
  validation: true # keep a validation part; without one, the last epoch counts
  split_seed: 0
  group_by: patient # or image, which leaks where a patient has several
  limit: null # at most this many samples a split, for a quick trial
  batch_size: 32 # over all devices
  balanced: false # equal numbers of each class in a batch
  normalize: auto # train (the training part's statistics) or imagenet; auto is what pretrained weights expect, else train
  resident: auto # keep the pixels on the device if they fit

task:
  eight_views: false # also score the eight rotations and reflections of each image
  variants: [] # further test sets: deform, noise

regularizer:
  rate: 0.1
  dropout: null # null is `rate` where the option has dropout
  rotaflip: null # likewise

augment:
  dihedral: false # the eight rotations and reflections
  flip: false # left to right
  rotate: 0 # degrees, either way
  shift: 0 # share of the side, either way
  cutout: 0 # side of one box set to 0, in pixels
  stain: 0 # strength of H&E stain jitter

optimizer:
  lr: 1e-3
  mask_lr: null # for the masks S of DGConv; null is `lr`
  weight_decay: 0
  momentum: 0.9 # SGD's, or the first beta of the Adams
  nesterov: false # SGD only
  schedule: cosine # constant, cosine, step or plateau
  gamma: 0.1 # the factor of step and plateau
  every: 1 # step: epochs between decays, or a list of the epochs to decay at
  patience: 1 # plateau: epochs without a better validation loss before a decay
  warmup_epochs: 0

trainer:
  max_epochs: 20
  monitor: null # the validation score that picks best.ckpt; null is val/auroc or val/dice
  patience: null # stop after this many epochs without a better one
  average: 0 # above 0, score a moving average of the weights over about this many epochs
  calibrate: true # measure batch norm's statistics anew before an epoch is scored; false keeps the running ones
  accelerator: auto # cpu or cuda
  devices: 1 # above 1, DDP
  num_nodes: 1
  precision: auto # bf16 where the hardware has it; or 32, bf16, 16
  fast: true # channels-last, flat optimizer buffers, a CUDA graph; false also makes precision auto 32
  graph: true # false keeps the rest of the fast path, for a model that cannot be captured
  compile: auto # on a GPU, from 50,000 steps
  fused: false # on a GPU, train dense blocks, batch norm and offsets in few Triton kernels
  gradient_clip_val: null # the largest gradient norm
  accumulate_grad_batches: 1
  deterministic: false
  progress_bar: true

logger:
  project: rfgabor
  entity: null
  mode: offline # online sends settings and scores to wandb
  images: false # also send the figures that show patients' images

hydra:
  sweep:
    dir: multirun # stands for multirun/<the sweep's name>
  help:
    header: |
      Train a model, or with -m a sweep of them. The same command resumes an unfinished run and skips a finished one.

        python -m rfgabor.train +experiment=pcam_rotaflip data.root=DIR
        python -m rfgabor.train data=folder data.root=DIR regularizer=rotaflip
        python -m rfgabor.train -m data=table data.file=labels.csv regularizer=none,rotaflip seed=0,1,2

      conf/train.yaml says what each key means.
