name: sgd
_target_: torch.optim.SGD
lr: 0.05
