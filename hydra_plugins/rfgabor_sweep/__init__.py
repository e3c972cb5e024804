"""rfgabor's sweeper and launcher. Hydra imports these at every start, so they only hand over to rfgabor.sweeps."""
