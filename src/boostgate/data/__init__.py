"""Datasets, their schema, and the intake of arrays, frames and files."""
