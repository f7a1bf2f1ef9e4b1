# paper: the sources' own data, models and settings. It needs a GPU.
# Each key is a notebook's name, and holds the values that replace those of its parameters cell.

03_cet_training:
  dataset: [obqa, csqa, arc_easy, arc_challenge]
  train_rows: null
  dev_rows: null
  test_rows: null
  model: FacebookAI/roberta-large
  seeds: [0, 1, 2]
  epochs: 50
  batch_size: 128
  learning_rate: 1.0e-5
  recipe: {optimizer: radam, head_learning_rate: 1.0e-2, warmup: 150, schedule: constant, patience: 10, sum_of_means: 8}
  methods: [finetune, bss, r3f, cet]
  controls: [random]
  ablations: {k: [1, 3, 5, 7], w0: [0.5, 0.7, 0.97], threshold: [0.8], input_format: [all_option]}
  transfer: [arc_easy, arc_challenge]
  cloze_model: FacebookAI/roberta-large

02_reference_retrieval:
  dataset: [obqa, csqa, arc_easy, arc_challenge]
  similarity: spacy
