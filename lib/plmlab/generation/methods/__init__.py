"""The two kinds of attention that the study adds to T5's encoder."""
