"""The link tracker: particle's config as start messages, and its web API."""
