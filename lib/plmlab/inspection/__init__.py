"""What notebook 01 measures of a data set. It is stored as a run, so that it can be read without the data."""
