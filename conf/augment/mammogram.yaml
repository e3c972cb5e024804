name: mammogram
flip: true
rotate: 90
shift: 0.1
cutout: 50
