"""Threads, forks, progress bars and argument validation."""
