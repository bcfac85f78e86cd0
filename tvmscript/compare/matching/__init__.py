"""Finding what changed. Nothing here prints.

`modules` pairs functions, `outline` flattens each into statements, `alignment` pairs those by dataflow, and
`functions` compares the pairs. Only the pairing guesses: a poor guess gives a longer diff, never a wrong one.
"""
