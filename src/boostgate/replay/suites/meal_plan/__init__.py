"""The suite for models that plan a household's meals."""
