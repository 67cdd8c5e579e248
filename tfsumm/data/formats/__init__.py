"""Has one reader for each file format, and the table writers."""
