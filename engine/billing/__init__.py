"""Costs, budgets and rate limits."""
