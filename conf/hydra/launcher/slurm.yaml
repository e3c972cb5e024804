# Hydra's submitit launcher, set up so that a job that runs out of time is requeued and resumes.
defaults:
  - submitit_slurm

name: rfgabor
submitit_folder: ${hydra.sweep.dir}/.submitit/%j # where the sweep looks for its jobs
timeout_min: 720
max_num_timeout: 100
nodes: ${trainer.num_nodes}
tasks_per_node: ${trainer.devices}
gpus_per_node: ${trainer.devices} # none with trainer.accelerator=cpu
cpus_per_task: 4
stderr_to_stdout: true
