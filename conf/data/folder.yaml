# Your own images: DIR/<class>/*, or DIR/images/* with DIR/masks/*; either under train/, val/ and test/ if you wish.
name: folder
_target_: rfgabor.data.folder.folder
root: null  # no default: give data.root=DIR
classes: null  # their order, such as [normal,tumor]; with masks, their names, background first
subfolders: null  # what the folders within a class are: patients, bags or ignore
use_masks: true  # false classifies by folder, though there are masks
background: null  # of grey masks: black or white; needed only if their borders are white
mask_kind: classes  # or edges: thin lines, in either polarity
