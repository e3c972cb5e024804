# A plain convolution. It takes the keys of dgconv.yaml and ignores them, so that one sweep can cover all four.
name: conv
_target_: torch.nn.Conv2d
orientations: 4
scales: 4
width: physical
stages: null
inner_norm: true
mask_gradient: paper
offset_gain: 0.1
offset_bound: 2.0
