"""The agent loop: model calls and tool calls, in turn, until a reply is final."""
