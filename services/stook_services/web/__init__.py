"""The console: pages and a JSON API. Only the modules that serve them need the `web` extra."""
