"""Datasets, their schema, and the reading of arrays, frames and files."""
