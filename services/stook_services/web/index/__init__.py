"""The console's index of each collection: derived from its WARCs, and safe to delete."""
