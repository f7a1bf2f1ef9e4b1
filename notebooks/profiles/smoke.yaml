# smoke: the built-in sample and tiny random models, with no network. It checks the code and shows no result.
# Each key is a notebook's name, and holds the values that replace those of its parameters cell.

03_cet_training:
  model: tiny-bert
  train_rows: 48
  epochs: 2
  learning_rate: 1.0e-3
  recipe: {}
  ablations: {k: [1], w0: [0.5], input_format: [all_option]}
  transfer: [arc_easy]
  cloze_model: tiny-roberta
  large_model: tiny-distilbert
