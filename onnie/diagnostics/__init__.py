"""Health checks and logs."""
