"""Import and export of ZIP archives. `jobs` has the actions, and `runner` the worker's part."""
