defaults:
  - train
  - _self_

output: contact_sheet.png

hydra:
  help:
    template: |
      Check a dataset as training would: counts by class and split, a contact sheet, and every problem at once.

        python -m rfgabor.check data=table data.file=labels.csv

      data=…, data.…, +experiment=…   as for rfgabor.train
      output=FILE                     the contact sheet; by default contact_sheet.png
