"""Plumbing that several layers share: atomic files, parameter checks, tracking and URLs."""
