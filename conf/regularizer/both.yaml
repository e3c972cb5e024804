name: both
