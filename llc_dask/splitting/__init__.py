"""Which images train and which are tested: splits, folds, groups and copies."""
