"""The initial setup of an instance."""
