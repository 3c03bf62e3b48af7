"""Many processes deleting from the same few files, beside an appender and maintenance."""
