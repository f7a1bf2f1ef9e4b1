"""Pre-trained models: loading them, their inputs and their heads."""
