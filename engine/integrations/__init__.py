"""Integrations: sandbox, web, charts and MCP. Each library is imported on first use."""
