"""Stook's version, which ledgers and WARC files record."""

VERSION = "0.3.0"
SOFTWARE = f"stook/{VERSION}"
