"""Requests pass through warcprox, in process, and come back with their WARC records."""
