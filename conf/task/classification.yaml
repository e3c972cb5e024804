name: classification
_target_: rfgabor.tasks.classification.ClassificationTask
