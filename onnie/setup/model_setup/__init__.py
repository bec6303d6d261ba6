"""Model connection setup, shared by the first-run page and `onnie model`."""
