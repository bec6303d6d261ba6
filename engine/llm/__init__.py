"""Model selection, prices and context windows."""
