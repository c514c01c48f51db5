"""SMET bundles, offline: their config, folders, pruning, archives and summaries."""
