"""LightningModules: a backbone, a head, a loss and the scores of one kind of problem."""
