"""The background event loop, and broadcasts between processes."""
