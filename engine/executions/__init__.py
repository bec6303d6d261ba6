"""The stored state and the events of executions."""
