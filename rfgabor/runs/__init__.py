"""One training run: its identity, folder, model, loop, checkpoints and results."""
