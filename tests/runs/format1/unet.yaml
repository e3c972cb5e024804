probabilities: [0.790787, 0.806701, 0.815348, 0.813225]
checkpoint:
  config:
    name: null
    seed: 0
    resume: null
    trust: false
    data:
      name: synthetic_segmentation
      _target_: rfgabor.data.synthetic.synthetic_segmentation
      root: null
      file: null
      columns: {}
      allow_missing: false
      patient_pattern: null
      download: true
      cache: null
      size: null
      fit: resize
      foreground: false
      channels: null
      folds: 5
      fold: 0
      validation: true
      split_seed: 0
      group_by: patient
      limit: null
      batch_size: 4
      balanced: false
      normalize: auto
      resident: auto
      samples: 20
      side: 48
      seed: 0
    task:
      name: segmentation
      _target_: rfgabor.tasks.segmentation.SegmentationTask
      eight_views: false
      variants: []
      crop: 32
      crops_per_image: 2
      tile: 1024
      dice_weight: 1.0
      pixel_size: null
    backbone:
      name: unet
      _target_: rfgabor.backbones.unet.UNet
      widths: [4, 4]
      kernel_size: 4
      norm: true
      pretrained: false
    conv: {name: dconv, _target_: rfgabor.nn.DConv2d, width: physical, stages: null, orientations: 4, scales: 4, inner_norm: true,
      mask_gradient: paper, offset_gain: 0.1, offset_bound: 2.0}
    regularizer: {name: rotaflip, rate: 0.1, dropout: null, rotaflip: null}
    augment: {name: none, dihedral: false, flip: false, rotate: 0.0, shift: 0.0, cutout: 0, stain: 0.0}
    optimizer: {name: adamw, _target_: torch.optim.AdamW, lr: 0.001, mask_lr: null, weight_decay: 0.01, momentum: 0.9, nesterov: false,
      schedule: cosine, gamma: 0.1, every: 1, patience: 1, warmup_epochs: 0.0}
    trainer: {max_epochs: 1, monitor: null, patience: null, average: 0.0, calibrate: true, accelerator: auto, devices: 1, num_nodes: 1, precision: auto,
      fast: true, graph: true, compile: auto, fused: false, gradient_clip_val: null, accumulate_grad_batches: 1, deterministic: false,
      progress_bar: true}
    logger: {project: rfgabor, entity: null, mode: disabled, images: false}
  spec:
    classes: [background, edge]
    multilabel: false
    preprocess: {size: null, channels: 1, fit: resize, foreground: false, dtype: uint8, white: null, dim: 0.664}
    edges: true
    bags: false
    stages: null
  epoch: 1
  state_dict:
    mean: [1, 1, 1]
    std: [1, 1, 1]
    backbone.down.0.0.0.weight: [4, 1, 4, 4]
    backbone.down.0.0.0.offset_weight: [32, 1, 4, 4]
    backbone.down.0.0.1.weight: [4]
    backbone.down.0.0.1.bias: [4]
    backbone.down.0.0.1.running_mean: [4]
    backbone.down.0.0.1.running_var: [4]
    backbone.down.0.0.1.num_batches_tracked: []
    backbone.down.0.2.0.weight: [4, 4, 4, 4]
    backbone.down.0.2.0.offset_weight: [32, 4, 4, 4]
    backbone.down.0.2.1.weight: [4]
    backbone.down.0.2.1.bias: [4]
    backbone.down.0.2.1.running_mean: [4]
    backbone.down.0.2.1.running_var: [4]
    backbone.down.0.2.1.num_batches_tracked: []
    backbone.down.1.0.0.weight: [4, 4, 4, 4]
    backbone.down.1.0.0.offset_weight: [32, 4, 4, 4]
    backbone.down.1.0.1.weight: [4]
    backbone.down.1.0.1.bias: [4]
    backbone.down.1.0.1.running_mean: [4]
    backbone.down.1.0.1.running_var: [4]
    backbone.down.1.0.1.num_batches_tracked: []
    backbone.down.1.2.0.weight: [4, 4, 4, 4]
    backbone.down.1.2.0.offset_weight: [32, 4, 4, 4]
    backbone.down.1.2.1.weight: [4]
    backbone.down.1.2.1.bias: [4]
    backbone.down.1.2.1.running_mean: [4]
    backbone.down.1.2.1.running_var: [4]
    backbone.down.1.2.1.num_batches_tracked: []
    backbone.lift.0.weight: [4, 4, 4, 4]
    backbone.lift.0.bias: [4]
    backbone.up.0.0.0.weight: [4, 8, 4, 4]
    backbone.up.0.0.0.offset_weight: [32, 8, 4, 4]
    backbone.up.0.0.1.weight: [4]
    backbone.up.0.0.1.bias: [4]
    backbone.up.0.0.1.running_mean: [4]
    backbone.up.0.0.1.running_var: [4]
    backbone.up.0.0.1.num_batches_tracked: []
    backbone.up.0.2.0.weight: [4, 4, 4, 4]
    backbone.up.0.2.0.offset_weight: [32, 4, 4, 4]
    backbone.up.0.2.1.weight: [4]
    backbone.up.0.2.1.bias: [4]
    backbone.up.0.2.1.running_mean: [4]
    backbone.up.0.2.1.running_var: [4]
    backbone.up.0.2.1.num_batches_tracked: []
    head.weight: [2, 4, 1, 1]
    head.bias: [2]
  format: 1
  thresholds: null
