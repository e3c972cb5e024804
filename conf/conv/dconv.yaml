# Deformable convolution: uses stages, offset_gain and offset_bound. dgconv.yaml explains the keys.
name: dconv
_target_: rfgabor.nn.DConv2d
orientations: 4
scales: 4
width: physical
stages: null
inner_norm: true
mask_gradient: paper
offset_gain: 0.1
offset_bound: 2.0
