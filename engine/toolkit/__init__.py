"""The framework that declares, offers and runs tools."""
