name: synthetic
_target_: rfgabor.data.synthetic.synthetic
samples: 2500
side: 32
classes: 2
multilabel: false
seed: 0  # of the images themselves
