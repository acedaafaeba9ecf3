"""Stage 1, the router, new domains and calibration."""
