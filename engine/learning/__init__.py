"""Extracts memories from chats with a model. The memory app stores and ranks them."""
