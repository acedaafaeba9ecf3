"""The one road from raw text to token windows, shared by training and detection."""
