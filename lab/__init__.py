"""What users call: runs, comparisons, calibration, training and reports."""
