"""The linear SVM: its two solvers, and its calibration."""
