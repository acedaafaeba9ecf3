"""Text in, verdict out: normalise, window, encode, judge."""
