name: flip_crop
flip: true
shift: 0.125 # at 32 pixels, the usual crop after padding by 4
