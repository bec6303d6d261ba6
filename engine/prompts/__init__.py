"""Everything that the model receives: the system message, the history and their context."""
