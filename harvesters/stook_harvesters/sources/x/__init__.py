"""X, formerly Twitter, through twarc."""
