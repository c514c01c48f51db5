"""What the console shows. Pages and the JSON API both call these functions."""
