"""Care of a collection: withholding, purging, verification and deposit."""
