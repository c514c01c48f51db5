"""Deposits: a collection or a bundle as a BagIt bag that explains itself."""
