"""Rendering Markdown, references and diffs."""
