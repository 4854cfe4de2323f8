"""One model for each of many responses, or of many groups of rows."""
