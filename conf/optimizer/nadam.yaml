# The Rotaflip paper's.
name: nadam
_target_: torch.optim.NAdam
schedule: step
gamma: 0.99
