"""Inference back ends, all derived from the one torch model."""
