"""Pre-trained models and their heads. Empty, so that `models.temperature` loads without transformers."""
