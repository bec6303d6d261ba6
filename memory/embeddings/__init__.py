"""Converting text to vectors."""
