probabilities: [0.546884, 0.453116]
checkpoint:
  config:
    name: null
    seed: 0
    resume: null
    trust: false
    data:
      name: synthetic_mil
      _target_: rfgabor.data.synthetic.synthetic_mil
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
      side: 32
      tiles: 1
      seed: 0
    task:
      name: mil
      _target_: rfgabor.tasks.mil.MILTask
      eight_views: false
      variants: []
      pooling: attention
      sparsity: 0.0001
      top_k: 4
      bag_size: 32
    backbone:
      name: resnet18
      _target_: rfgabor.backbones.resnet.ResNet18
      pretrained: false
      widths: [4, 4, 4, 4]
      stem: auto
    conv: {name: gconv, _target_: rfgabor.nn.GConv2d, width: physical, stages: null, orientations: 4, scales: 4, inner_norm: true,
      mask_gradient: paper, offset_gain: 0.1, offset_bound: 2.0}
    regularizer: {name: none, rate: 0.1, dropout: null, rotaflip: null}
    augment: {name: none, dihedral: false, flip: false, rotate: 0.0, shift: 0.0, cutout: 0, stain: 0.0}
    optimizer: {name: adamw, _target_: torch.optim.AdamW, lr: 0.001, mask_lr: null, weight_decay: 0.01, momentum: 0.9, nesterov: false,
      schedule: cosine, gamma: 0.1, every: 1, patience: 1, warmup_epochs: 0.0}
    trainer: {max_epochs: 1, monitor: null, patience: null, average: 0.0, calibrate: true, accelerator: auto, devices: 1, num_nodes: 1, precision: auto,
      fast: true, graph: true, compile: auto, fused: false, gradient_clip_val: null, accumulate_grad_batches: 1, deterministic: false,
      progress_bar: true}
    logger: {project: rfgabor, entity: null, mode: disabled, images: false}
  spec:
    classes: [normal, lesion]
    multilabel: false
    preprocess:
      size: [32, 32]
      channels: 1
      fit: resize
      foreground: false
      dtype: uint8
      white: null
      dim: 0.5
    edges: false
    bags: false
    stages: [2, 3, 4]
  epoch: 1
  state_dict:
    mean: [1, 1, 1]
    std: [1, 1, 1]
    positive_share: [1]
    backbone.conv1.weight: [4, 1, 3, 3]
    backbone.bn1.weight: [4]
    backbone.bn1.bias: [4]
    backbone.bn1.running_mean: [4]
    backbone.bn1.running_var: [4]
    backbone.bn1.num_batches_tracked: []
    backbone.layer1.0.conv1.weight: [4, 4, 3, 3]
    backbone.layer1.0.bn1.weight: [4]
    backbone.layer1.0.bn1.bias: [4]
    backbone.layer1.0.bn1.running_mean: [4]
    backbone.layer1.0.bn1.running_var: [4]
    backbone.layer1.0.bn1.num_batches_tracked: []
    backbone.layer1.0.conv2.weight: [4, 4, 3, 3]
    backbone.layer1.0.bn2.weight: [4]
    backbone.layer1.0.bn2.bias: [4]
    backbone.layer1.0.bn2.running_mean: [4]
    backbone.layer1.0.bn2.running_var: [4]
    backbone.layer1.0.bn2.num_batches_tracked: []
    backbone.layer1.1.conv1.weight: [4, 4, 3, 3]
    backbone.layer1.1.bn1.weight: [4]
    backbone.layer1.1.bn1.bias: [4]
    backbone.layer1.1.bn1.running_mean: [4]
    backbone.layer1.1.bn1.running_var: [4]
    backbone.layer1.1.bn1.num_batches_tracked: []
    backbone.layer1.1.conv2.weight: [4, 4, 3, 3]
    backbone.layer1.1.bn2.weight: [4]
    backbone.layer1.1.bn2.bias: [4]
    backbone.layer1.1.bn2.running_mean: [4]
    backbone.layer1.1.bn2.running_var: [4]
    backbone.layer1.1.bn2.num_batches_tracked: []
    backbone.layer2.0.conv1.weight: [1, 4, 3, 3]
    backbone.layer2.0.bn1.weight: [4]
    backbone.layer2.0.bn1.bias: [4]
    backbone.layer2.0.bn1.running_mean: [4]
    backbone.layer2.0.bn1.running_var: [4]
    backbone.layer2.0.bn1.num_batches_tracked: []
    backbone.layer2.0.conv2.weight: [1, 4, 3, 3]
    backbone.layer2.0.bn2.weight: [4]
    backbone.layer2.0.bn2.bias: [4]
    backbone.layer2.0.bn2.running_mean: [4]
    backbone.layer2.0.bn2.running_var: [4]
    backbone.layer2.0.bn2.num_batches_tracked: []
    backbone.layer2.0.downsample.0.weight: [4, 4, 1, 1]
    backbone.layer2.0.downsample.1.weight: [4]
    backbone.layer2.0.downsample.1.bias: [4]
    backbone.layer2.0.downsample.1.running_mean: [4]
    backbone.layer2.0.downsample.1.running_var: [4]
    backbone.layer2.0.downsample.1.num_batches_tracked: []
    backbone.layer2.1.conv1.weight: [1, 4, 3, 3]
    backbone.layer2.1.bn1.weight: [4]
    backbone.layer2.1.bn1.bias: [4]
    backbone.layer2.1.bn1.running_mean: [4]
    backbone.layer2.1.bn1.running_var: [4]
    backbone.layer2.1.bn1.num_batches_tracked: []
    backbone.layer2.1.conv2.weight: [1, 4, 3, 3]
    backbone.layer2.1.bn2.weight: [4]
    backbone.layer2.1.bn2.bias: [4]
    backbone.layer2.1.bn2.running_mean: [4]
    backbone.layer2.1.bn2.running_var: [4]
    backbone.layer2.1.bn2.num_batches_tracked: []
    backbone.layer3.0.conv1.weight: [1, 4, 3, 3]
    backbone.layer3.0.bn1.weight: [4]
    backbone.layer3.0.bn1.bias: [4]
    backbone.layer3.0.bn1.running_mean: [4]
    backbone.layer3.0.bn1.running_var: [4]
    backbone.layer3.0.bn1.num_batches_tracked: []
    backbone.layer3.0.conv2.weight: [1, 4, 3, 3]
    backbone.layer3.0.bn2.weight: [4]
    backbone.layer3.0.bn2.bias: [4]
    backbone.layer3.0.bn2.running_mean: [4]
    backbone.layer3.0.bn2.running_var: [4]
    backbone.layer3.0.bn2.num_batches_tracked: []
    backbone.layer3.0.downsample.0.weight: [4, 4, 1, 1]
    backbone.layer3.0.downsample.1.weight: [4]
    backbone.layer3.0.downsample.1.bias: [4]
    backbone.layer3.0.downsample.1.running_mean: [4]
    backbone.layer3.0.downsample.1.running_var: [4]
    backbone.layer3.0.downsample.1.num_batches_tracked: []
    backbone.layer3.1.conv1.weight: [1, 4, 3, 3]
    backbone.layer3.1.bn1.weight: [4]
    backbone.layer3.1.bn1.bias: [4]
    backbone.layer3.1.bn1.running_mean: [4]
    backbone.layer3.1.bn1.running_var: [4]
    backbone.layer3.1.bn1.num_batches_tracked: []
    backbone.layer3.1.conv2.weight: [1, 4, 3, 3]
    backbone.layer3.1.bn2.weight: [4]
    backbone.layer3.1.bn2.bias: [4]
    backbone.layer3.1.bn2.running_mean: [4]
    backbone.layer3.1.bn2.running_var: [4]
    backbone.layer3.1.bn2.num_batches_tracked: []
    backbone.layer4.0.conv1.weight: [1, 4, 3, 3]
    backbone.layer4.0.bn1.weight: [4]
    backbone.layer4.0.bn1.bias: [4]
    backbone.layer4.0.bn1.running_mean: [4]
    backbone.layer4.0.bn1.running_var: [4]
    backbone.layer4.0.bn1.num_batches_tracked: []
    backbone.layer4.0.conv2.weight: [1, 4, 3, 3]
    backbone.layer4.0.bn2.weight: [4]
    backbone.layer4.0.bn2.bias: [4]
    backbone.layer4.0.bn2.running_mean: [4]
    backbone.layer4.0.bn2.running_var: [4]
    backbone.layer4.0.bn2.num_batches_tracked: []
    backbone.layer4.0.downsample.0.weight: [4, 4, 1, 1]
    backbone.layer4.0.downsample.1.weight: [4]
    backbone.layer4.0.downsample.1.bias: [4]
    backbone.layer4.0.downsample.1.running_mean: [4]
    backbone.layer4.0.downsample.1.running_var: [4]
    backbone.layer4.0.downsample.1.num_batches_tracked: []
    backbone.layer4.1.conv1.weight: [1, 4, 3, 3]
    backbone.layer4.1.bn1.weight: [4]
    backbone.layer4.1.bn1.bias: [4]
    backbone.layer4.1.bn1.running_mean: [4]
    backbone.layer4.1.bn1.running_var: [4]
    backbone.layer4.1.bn1.num_batches_tracked: []
    backbone.layer4.1.conv2.weight: [1, 4, 3, 3]
    backbone.layer4.1.bn2.weight: [4]
    backbone.layer4.1.bn2.bias: [4]
    backbone.layer4.1.bn2.running_mean: [4]
    backbone.layer4.1.bn2.running_var: [4]
    backbone.layer4.1.bn2.num_batches_tracked: []
    head.weight: [1, 4]
    head.bias: [1]
    attention.both.weight: [256, 4]
    attention.both.bias: [256]
    attention.score.weight: [1, 128]
  format: 1
  thresholds: [0.4975833945560814]
