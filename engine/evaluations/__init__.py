"""Evaluations: cases that score a model and a bot's instructions. See docs/evaluations.md."""
