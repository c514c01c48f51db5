"""Stook's version, which ledgers and WARC files record."""

VERSION = "0.2.0"
SOFTWARE = f"stook/{VERSION}"
