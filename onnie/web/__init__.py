"""The web process's HTTP layer, from the socket to Django's request handler."""
