"""Stook collects social media into WARC files and turns them into conversations."""
