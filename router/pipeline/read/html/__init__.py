"""HTML to visible text: scan the tags, work out their looks, write what shows."""
