"""Transactions under row-level security."""
