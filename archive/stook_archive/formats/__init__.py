"""The formats that posts come in: one module each, and a row in `table`."""
