"""One timeline for each story, across feeds, home pages and social posts."""
