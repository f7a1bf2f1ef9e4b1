"""The pre-training objectives, one small class each."""
