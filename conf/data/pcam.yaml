name: pcam
_target_: rfgabor.data.pcam.pcam
root: datasets/pcam
