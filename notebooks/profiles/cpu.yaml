# cpu: real data with small and base models, for hours on a CPU. Its results are committed.
# Each key is a notebook's name, and holds the values that replace those of its parameters cell.
