name: stain
dihedral: true
stain: 0.05
