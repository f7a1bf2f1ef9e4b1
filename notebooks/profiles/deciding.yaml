# deciding: the experiments that would settle each study's primary claims, as fixed before their runs.
# Each moves to cpu.yaml once its runs are committed.

# The report's Tables 1 to 3 with its own models. The pilot was plain RoBERTa on SNLI with seed 9, and had dropout in the frozen
# layers too. On the dev rows its accuracy was 81.7%, its temperature 1.13, and its ECE 3.0 against a floor of 1.4.
# Mixup blends the input of the first layer that is trained, since frozen layers could not adapt to blended words. On seed 9 it
# learns (dev accuracy 80.4%), in about 20 minutes of one core with bfloat16.
# Primary (RoBERTa on SNLI, 5 seeds, at the checkpoint of least dev loss): temperature scaling lowers ECE in domain and outside
# it; ECE is higher out of domain; label smoothing raises ECE in domain, and lowers it outside; Mixup costs accuracy, and raises
# ECE, in domain; and at the smoothed model's confidence the plain model has the lower ECE out of domain. The other blocks get one seed.
# Controls, on the dev rows: the plain model's fitted temperature is above 1, and its ECE is above the floor.
04_calibration:
  dataset: [snli, qqp]
  model: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
  auto_rows: {dev: 2000}
  methods: [finetune, smoothing, mixup, mixup_smoothing]
  mixup_layer: 8
  seeds: [20]
  more_seeds: [21, 22, 23, 24]
  more_seeds_for: [finetune, smoothing, mixup, mixup_smoothing]
  epochs: 2
  batch_size: 32
  learning_rate: 5.0e-5
  recipe: {warmup: 0.1, weight_decay: 0, head_learning_rate: 1.0e-3, frozen_layers: 8, dropout: unfrozen}
  recipes:
    FacebookAI/roberta-base: {weight_decay: 0.1}
  score_last: true
  bert_seeds: true
