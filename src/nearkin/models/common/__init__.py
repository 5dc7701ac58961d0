"""What all model families share: input checks, the tie rule, kernels, calibration and saving."""
