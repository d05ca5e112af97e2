"""Threads, compilation and other services that every layer shares."""
