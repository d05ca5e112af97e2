"""Prediction with fitted trees: blocks of rows run a program of the forest, and a few rows walk it."""
