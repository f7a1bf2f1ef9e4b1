"""The pre-training objectives, one short file each."""
