"""What a model says: predictions, means, slopes and comparisons, written once for every fit."""
