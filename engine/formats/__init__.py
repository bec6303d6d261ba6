"""Markdown import and export of bots and skills."""
