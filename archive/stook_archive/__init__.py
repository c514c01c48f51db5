"""Settings, post formats, WARC files, collection folders and the store."""
