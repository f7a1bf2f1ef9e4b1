# smoke: the built-in sample and tiny random models, with no network. It checks the code and shows no result.
# Each key is a notebook's name, and holds the values that replace those of its parameters cell.
