name: medmnist
_target_: rfgabor.data.medmnist.medmnist
root: datasets/medmnist
