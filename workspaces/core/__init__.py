"""Utilities that import nothing else of Onnie."""
