name: cifar10
_target_: rfgabor.data.cifar10.cifar10
root: datasets/cifar10
folds: 10  # a tenth of the training images validate
