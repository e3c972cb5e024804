# Deformable Gabor convolution.
name: dgconv
_target_: rfgabor.nn.DGConv2d
orientations: 4  # U
scales: 4  # V, the number of learned masks
width: physical  # physical keeps the channel counts; stages multiplies them by U; matched by √U, for about equal size
stages: null  # which stages to convert, such as [3,4]; null leaves it to the backbone
inner_norm: true  # batch normalization and a ReLU between the deformable and the Gabor step
mask_gradient: paper  # paper: masks learn through the Gabor step only; exact: their true gradient
offset_gain: 0.1
offset_bound: 2.0  # pixels; null removes the bound, and with offset_gain=1 gives raw offsets
