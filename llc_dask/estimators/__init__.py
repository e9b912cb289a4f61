"""The parts of the method as scikit-learn estimators."""
