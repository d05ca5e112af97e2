"""A result as text, Markdown and HTML."""
