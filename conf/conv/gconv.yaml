# Gabor convolution: uses orientations, width and stages. dgconv.yaml explains the keys.
name: gconv
_target_: rfgabor.nn.GConv2d
orientations: 4
scales: 4
width: physical
stages: null
inner_norm: true
mask_gradient: paper
offset_gain: 0.1
offset_bound: 2.0
