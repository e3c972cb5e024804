"""From files to batches. Only `batches` and `augment` import torch; nothing here knows a model."""
