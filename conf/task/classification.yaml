name: classification
_target_: rfgabor.tasks.classification.ClassificationTask
centre: 1.0 # the share of each side of the last feature map that is averaged; PCam's label is in the middle third
