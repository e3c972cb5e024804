# ChestX-ray14 (Wang et al. 2017, NIH Clinical Center), in the official layout or Kaggle's.
name: chestxray14
_target_: rfgabor.data.chestxray14.chestxray14
root: datasets/chestxray14
size: 224
normalize: imagenet
folds: 8  # an eighth of the patients outside the official test list validate, which gives about 70/10/20
batch_size: 16
