"""Networks from image to feature map. Each takes `in_channels`, `conv` and `regularizer`, and has `out_channels`."""
