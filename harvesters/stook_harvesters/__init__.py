"""Capture, the run loop and one module for each source. Nothing here knows a broker."""
