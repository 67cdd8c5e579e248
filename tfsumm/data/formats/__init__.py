"""One reader for each format, and the table writers."""
