# Muon for the convolutions, AdamW for the rest.
name: muon
_target_: rfgabor.runs.muon.Muon
lr: 3e-3
weight_decay: 0.01
