"""Reads and writes CSV files and workbooks. Nothing here imports Django."""
