"""Metrics over the verdicts that users get."""
