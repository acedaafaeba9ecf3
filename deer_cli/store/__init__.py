"""Model folders, downloads and the cache."""
