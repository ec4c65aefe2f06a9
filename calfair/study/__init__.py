"""Offline work: training and the calibration study."""
