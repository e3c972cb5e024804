_target_: hydra_plugins.rfgabor_sweep.launcher.LocalLauncher
jobs_per_gpu: 1
cpu_jobs: null # at once, where there is no GPU; null is one a core up to 4 cores, and one to 4 cores beyond
