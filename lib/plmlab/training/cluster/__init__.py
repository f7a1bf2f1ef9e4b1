"""Runs in other processes: workers and Slurm."""
