"""Telling whether the index was made with what is withheld now."""

from stook_archive.withheld import fingerprint

__all__ = ["fingerprint"]
