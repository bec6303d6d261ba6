"""OpenAI's chat API, with each bot as a model."""
