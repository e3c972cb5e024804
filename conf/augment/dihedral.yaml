name: dihedral
dihedral: true
