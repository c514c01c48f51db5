"""SMET bundles, online: from a config to harvests, and from their WARCs to raw pages."""
