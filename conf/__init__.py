"""Hydra configuration, shipped as `rfgabor.conf`."""
