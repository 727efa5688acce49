"""HTML to the text that a person sees."""
