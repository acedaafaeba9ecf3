"""The paper's experiments, on MAGE or any labelled corpus."""
