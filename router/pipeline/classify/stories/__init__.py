"""A short cut for the commonest message: a JSON object with an id, a title and a plain body.

Its text goes from the JSON straight into a batch, with no Python object on the way. Whatever
leaves any doubt is left to the reader, which defines what a message says.
"""
