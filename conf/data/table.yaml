# Your own images, listed in a CSV, TSV or Excel table: image, and label or mask; optionally patient, split, roi, bag.
name: table
_target_: rfgabor.data.table.table
file: null  # no default: give data.file=labels.csv
root: null  # the images' folder, if it is not the table's
classes: null  # their order, such as [normal,tumor]; with masks, their names, background first
multilabel: false  # true reads the labels as findings even though no cell joins several with |
sheet: null  # needed only if several sheets look like the table
background: null  # of grey masks: black or white; needed only if their borders are white
mask_kind: classes  # or edges: thin lines, in either polarity
