"""From files to batches. Listing, packing and splitting load no torch, and nothing here knows a model."""
