# paper: the sources' own data, models and settings. It needs a GPU.
# Each key is a notebook's name, and holds the values that replace those of its parameters cell.
