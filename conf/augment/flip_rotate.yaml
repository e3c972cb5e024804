name: flip_rotate
flip: true
rotate: 10
