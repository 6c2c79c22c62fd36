"""What text means: the same numbers, dates and levels in a file, a frame or a dict."""
