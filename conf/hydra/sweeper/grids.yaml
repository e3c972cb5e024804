_target_: hydra_plugins.rfgabor_sweep.sweeper.GridSweeper
grids: [] # lines of overrides, each a grid; the sweep is their union, and the command line replaces their keys
