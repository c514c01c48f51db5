"""Feeds, promo pages and the links to stories. All their URLs are strangers' input."""
