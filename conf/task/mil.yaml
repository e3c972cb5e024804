name: mil
_target_: rfgabor.tasks.mil.MILTask
pooling: max # max, sparse, label_assignment or attention
sparsity: 1e-4 # μ of sparse
top_k: 4 # instances that take the bag's label in label_assignment
bag_size: 32 # files drawn from a bag in a training step; scoring uses all
