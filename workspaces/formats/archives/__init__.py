"""Reads a ZIP archive of a wiki into an import plan. `isolated` has the entry points."""
