# INbreast (Moreira et al. 2012): the DICOM release, or copies that keep its file names, with its csv or xls.
name: inbreast
_target_: rfgabor.data.inbreast.inbreast
root: datasets/inbreast
size: 224
foreground: true
batch_size: 16
