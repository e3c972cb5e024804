probabilities: [0.418998, 0.581002]
checkpoint:
  config:
    name: null
    seed: 0
    resume: null
    trust: false
    data:
      name: synthetic
      _target_: rfgabor.data.synthetic.synthetic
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
      side: 16
      classes: 2
      multilabel: false
      seed: 0
    task:
      name: classification
      _target_: rfgabor.tasks.classification.ClassificationTask
      eight_views: false
      variants: []
      centre: 1.0
    backbone:
      name: densenet_small
      _target_: rfgabor.backbones.densenet.DenseNet
      depths: [1, 1]
      growth: 4
      stem: auto
      pretrained: false
    conv: {name: dgconv, _target_: rfgabor.nn.DGConv2d, width: physical, stages: null, orientations: 4, scales: 4, inner_norm: true,
      mask_gradient: paper, offset_gain: 0.1, offset_bound: 2.0}
    regularizer: {name: both, rate: 0.1, dropout: null, rotaflip: null}
    augment: {name: none, dihedral: false, flip: false, rotate: 0.0, shift: 0.0, cutout: 0, stain: 0.0}
    optimizer: {name: adamw, _target_: torch.optim.AdamW, lr: 0.001, mask_lr: null, weight_decay: 0.01, momentum: 0.9, nesterov: false,
      schedule: cosine, gamma: 0.1, every: 1, patience: 1, warmup_epochs: 0.0}
    trainer: {max_epochs: 1, monitor: null, patience: null, average: 0.0, calibrate: true, accelerator: auto, devices: 1, num_nodes: 1, precision: auto,
      fast: true, graph: true, compile: auto, fused: false, gradient_clip_val: null, accumulate_grad_batches: 1, deterministic: false,
      progress_bar: true}
    logger: {project: rfgabor, entity: null, mode: disabled, images: false}
  spec:
    classes: [round, spindle]
    multilabel: false
    preprocess:
      size: [16, 16]
      channels: 3
      fit: resize
      foreground: false
      dtype: uint8
      white: null
      dim: 0.5
    edges: false
    bags: false
    stages: [1, 2]
  epoch: 1
  state_dict:
    mean: [3, 1, 1]
    std: [3, 1, 1]
    backbone.features.conv0.weight: [8, 3, 3, 3]
    backbone.features.norm0.weight: [8]
    backbone.features.norm0.bias: [8]
    backbone.features.norm0.running_mean: [8]
    backbone.features.norm0.running_var: [8]
    backbone.features.norm0.num_batches_tracked: []
    backbone.features.denseblock1.denselayer1.norm1.weight: [8]
    backbone.features.denseblock1.denselayer1.norm1.bias: [8]
    backbone.features.denseblock1.denselayer1.norm1.running_mean: [8]
    backbone.features.denseblock1.denselayer1.norm1.running_var: [8]
    backbone.features.denseblock1.denselayer1.norm1.num_batches_tracked: []
    backbone.features.denseblock1.denselayer1.conv1.weight: [16, 8, 1, 1]
    backbone.features.denseblock1.denselayer1.norm2.weight: [16]
    backbone.features.denseblock1.denselayer1.norm2.bias: [16]
    backbone.features.denseblock1.denselayer1.norm2.running_mean: [16]
    backbone.features.denseblock1.denselayer1.norm2.running_var: [16]
    backbone.features.denseblock1.denselayer1.norm2.num_batches_tracked: []
    backbone.features.denseblock1.denselayer1.conv2.weight: [1, 16, 3, 3]
    backbone.features.denseblock1.denselayer1.conv2.offset_weight: [18, 16, 3, 3]
    backbone.features.denseblock1.denselayer1.conv2.masks: [4, 3, 3]
    backbone.features.denseblock1.denselayer1.conv2.norm.weight: [4]
    backbone.features.denseblock1.denselayer1.conv2.norm.bias: [4]
    backbone.features.denseblock1.denselayer1.conv2.norm.running_mean: [4]
    backbone.features.denseblock1.denselayer1.conv2.norm.running_var: [4]
    backbone.features.denseblock1.denselayer1.conv2.norm.num_batches_tracked: []
    backbone.features.transition1.norm.weight: [12]
    backbone.features.transition1.norm.bias: [12]
    backbone.features.transition1.norm.running_mean: [12]
    backbone.features.transition1.norm.running_var: [12]
    backbone.features.transition1.norm.num_batches_tracked: []
    backbone.features.transition1.conv.weight: [6, 12, 1, 1]
    backbone.features.denseblock2.denselayer1.norm1.weight: [6]
    backbone.features.denseblock2.denselayer1.norm1.bias: [6]
    backbone.features.denseblock2.denselayer1.norm1.running_mean: [6]
    backbone.features.denseblock2.denselayer1.norm1.running_var: [6]
    backbone.features.denseblock2.denselayer1.norm1.num_batches_tracked: []
    backbone.features.denseblock2.denselayer1.conv1.weight: [16, 6, 1, 1]
    backbone.features.denseblock2.denselayer1.norm2.weight: [16]
    backbone.features.denseblock2.denselayer1.norm2.bias: [16]
    backbone.features.denseblock2.denselayer1.norm2.running_mean: [16]
    backbone.features.denseblock2.denselayer1.norm2.running_var: [16]
    backbone.features.denseblock2.denselayer1.norm2.num_batches_tracked: []
    backbone.features.denseblock2.denselayer1.conv2.weight: [1, 16, 3, 3]
    backbone.features.denseblock2.denselayer1.conv2.offset_weight: [18, 16, 3, 3]
    backbone.features.denseblock2.denselayer1.conv2.masks: [4, 3, 3]
    backbone.features.denseblock2.denselayer1.conv2.norm.weight: [4]
    backbone.features.denseblock2.denselayer1.conv2.norm.bias: [4]
    backbone.features.denseblock2.denselayer1.conv2.norm.running_mean: [4]
    backbone.features.denseblock2.denselayer1.conv2.norm.running_var: [4]
    backbone.features.denseblock2.denselayer1.conv2.norm.num_batches_tracked: []
    backbone.features.norm5.weight: [10]
    backbone.features.norm5.bias: [10]
    backbone.features.norm5.running_mean: [10]
    backbone.features.norm5.running_var: [10]
    backbone.features.norm5.num_batches_tracked: []
    head.weight: [2, 10]
    head.bias: [2]
  format: 1
  thresholds: [0.5332829298409303]
