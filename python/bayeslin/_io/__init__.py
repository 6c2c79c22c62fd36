"""Files, folders and streams of frames, as runs of rows."""
