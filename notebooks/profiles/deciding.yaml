# deciding: the experiments that would settle each study's primary claims, as fixed before their runs.
# Each moves to cpu.yaml once its runs are committed.

# cpu.yaml's experiment, whose claims and controls are stated there, with BERT trained as its main RoBERTa is.
04_calibration:
  dataset: [snli, qqp]
  model: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
  auto_rows: {dev: 2000}
  methods: [finetune, smoothing, mixup, mixup_smoothing]
  mixup_layer: 8
  seeds: [20, 21, 22, 23, 24]
  seed_limits: {qqp: 1, google-bert/bert-base-uncased: 1}
  epochs: 2
  batch_size: 32
  learning_rate: 5.0e-5
  recipe: {warmup: 0.1, weight_decay: 0, head_learning_rate: 1.0e-3, frozen_layers: 8, dropout: unfrozen}
  recipes:
    FacebookAI/roberta-base: {weight_decay: 0.1}
  score_last: true
  bert_seeds: true
