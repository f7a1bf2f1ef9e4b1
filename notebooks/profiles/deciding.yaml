# deciding: the experiments that would settle each study's primary claims, as fixed before their runs.
# cpu.yaml repeats the parts whose runs are committed.

# Is CET more than data augmentation? Only its pilot has run: plain fine-tuning on seed 9, judged by the dev rows alone.
# It overfits, as it must. The training loss falls to 0.07, which takes an accuracy over 90%; the dev loss rises from 1.4 to
# 4.8; and dev accuracy ends at 40.1%, against the untrained model's 23.8%. That took 21 minutes of one core with bfloat16.
# Primary (5 seeds): CET with the weight 0.7 beats fine-tuning, and beats its references as ordinary rows of the same weight.
# The metric is accuracy on the dev and test rows together, at the last step. CET with the published 0.9 is exploratory.
03_cet:
  dataset: [csqa]
  model: FacebookAI/roberta-base
  auto_rows: {train: 1700}
  seeds: [20, 21, 22, 23, 24]
  epochs: 4
  learning_rate: 5.0e-5
  recipe: {warmup: 0.05, head_learning_rate: 1.0e-3, frozen_layers: 8, dropout: false, checkpoint: last}

03_cet_training:
  w0: 0.7
  methods: [finetune, cet, augmentation, cet:w0=0.9]
  controls: []
  redraw: true
  shared_epochs: 1

03_cet_baselines:
  seeds: [20]
  rivals: []

# The report's Tables 1 to 3 with its own models. Only its pilot has run: plain RoBERTa on SNLI with seed 9, in 19 minutes of one
# core with bfloat16. On the dev rows its accuracy is 81.7%, its temperature 1.13, and its ECE 3.0 against a floor of 1.4.
# Primary (RoBERTa on SNLI, 5 seeds, at the checkpoint of least dev loss): temperature scaling lowers ECE in domain and outside
# it; ECE is higher out of domain; label smoothing raises ECE in domain, and lowers it outside; Mixup costs accuracy, and raises
# ECE; and at the smoothed model's confidence the plain model has the lower ECE out of domain. The other blocks get one seed.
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
