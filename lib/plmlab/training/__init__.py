"""The one training loop and the run store. Empty, so that records can be read without torch."""
