"""Bluesky: the AppView over XRPC, and Jetstream."""
