"""Features that a model makes from the user's columns: statistics of levels, parts of dates, and words."""
