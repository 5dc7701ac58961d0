"""What all model families share: checks of X and y, window kernels and calibration."""
