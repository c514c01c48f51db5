"""Mastodon, and other servers that speak its client API."""
