"""Reads PDFs with PDFium, and recovers their lines and tables from glyph positions."""
