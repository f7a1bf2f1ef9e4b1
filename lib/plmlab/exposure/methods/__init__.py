"""Where the decoder's inputs come from, one file a method.

Each takes the `gold` inputs and the mask of those to be `replaced`, both (rows, length), and gives the mixed
inputs as embeddings: (rows, length, hidden).
"""
