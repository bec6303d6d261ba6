"""The passage index: splitting, indexing and searching the workspace's text."""
