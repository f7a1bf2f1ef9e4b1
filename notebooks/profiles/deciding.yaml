# deciding: the experiments that would settle each study's primary claims, as fixed before their runs.
# Each moves to cpu.yaml once its runs are committed.

# Do cpu.yaml's results out of domain hold with no layer frozen? The recipe is that of its `larger` RoBERTa, on all our rows.
# Primary (5 seeds): ECE is higher out of domain, and label smoothing lowers it there. The controls are cpu.yaml's.
04_calibration:
  dataset: [snli]
  model: [FacebookAI/roberta-base]
  auto_rows: {dev: 2000}
  methods: [finetune, smoothing]
  seeds: [30, 31, 32, 33, 34]
  epochs: 2
  batch_size: 32
  learning_rate: 3.0e-5
  recipe: {warmup: 0.1, weight_decay: 0.1, frozen_layers: 0}
