"""Files and frames to numeric blocks: the only owner of column names and encodings. Private."""
