# deciding: the experiments that would settle each study's primary claims, as fixed before their runs.
# cpu.yaml repeats the parts whose runs are committed.

# Is CET more than data augmentation? Not run yet. Pilot it on seed 9 first, by the dev rows alone, and choose the rate there.
# The pilot must overfit: a training accuracy over 90%, a rising dev loss, and a dev accuracy above the untrained model's.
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

# The report's Tables 1 to 3 with its own models. Not run yet. Pilot the plain model on seed 9 first, by the dev rows alone.
# Primary (RoBERTa on SNLI, 5 seeds, at the checkpoint of least dev loss): temperature scaling lowers ECE in domain and outside
# it; ECE is higher out of domain; label smoothing raises ECE in domain, and lowers it outside; Mixup costs accuracy, and raises
# ECE; and at the smoothed model's confidence the plain model has the lower ECE out of domain. The other blocks get one seed.
# Controls, on the dev rows: the plain model's fitted temperature is above 1, and its ECE is above the floor.
04_calibration:
  dataset: [snli, qqp]
  model: [FacebookAI/roberta-base, google-bert/bert-base-uncased]
  auto_rows: {dev: 2000}
  methods: [finetune, smoothing, mixup, mixup_smoothing]
  mixup_layer: words
  seeds: [20]
  more_seeds: [21, 22, 23, 24]
  more_seeds_for: [finetune, smoothing, mixup, mixup_smoothing]
  epochs: 2
  batch_size: 32
  learning_rate: 5.0e-5
  recipe: {warmup: 0.1, weight_decay: 0, head_learning_rate: 1.0e-3, frozen_layers: 8}
  recipes:
    FacebookAI/roberta-base: {weight_decay: 0.1}
  score_last: true
  bert_seeds: true

# The notes' three figures in their regime: 2,000 domain pairs with as much general text, at a rate too low to memorise
# them. It has no primary claim. The figures say whether the regime was reached.
05_exposure_bias_mitigations:
  dataset: [koran]
  general_share: 0.5
  auto_rows: {train: 2000, dev: 200, test: 200, general: 50}
  short_first: null
  seeds: [30, 31, 32]
  learning_rate: 1.0e-4
  recipe: {steps: 1000}
  checkpoints: 10

# cpu.yaml's entry, with the part levelled and LaBSE's Cantonese runs.
# Primary (5 seeds), in accuracy on MASSIVE's four languages not trained on: trained until dev accuracy levels off,
# LaBSE beats XLM-R, MiniLM, and its own linear classifier.
# Control: every run stops because a whole epoch brought no better dev accuracy, before the limit of ten epochs.
# The rate never decays to zero, which would level off any run.
06_cross_lingual_encoders:
  parts: [retrieval, linear, intents, levelled, all_locales, cantonese]
  seeds: [10, 11, 12, 13, 14]
  fewer_seeds: {cantonese: 3, without_mandarin: 3, all_locales: 1}
  auto_rows: {dev: 300}
  test_pairs: null
  news_pairs: 250
  dev_pairs: 150
  model:
    - sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    - sentence-transformers/LaBSE
    - FacebookAI/xlm-roberta-base
    - google-bert/bert-base-multilingual-cased
  skipped_parts:
    sentence-transformers/LaBSE: [intents, all_locales, without_mandarin]
    FacebookAI/xlm-roberta-base: [linear]
    google-bert/bert-base-multilingual-cased: [linear, levelled]
  auto_steps: 450
  recipe: {batch_size: 32, learning_rate: 7.0e-5, head_learning_rate: 2.0e-3, evaluate_every: 450}
  cantonese_recipe: {steps: 250, evaluate_every: 125}
  levelled_recipe: {steps: 3600, warmup: 100, schedule: inverse_sqrt, evaluate_every: 180, patience: 2}

# cpu.yaml's entry, with the part translation: MLM, TLM and TLM on shuffled pairs, with the same masks and no dropout.
# Primary (5 seeds), in retrieval at layer 7 as the mean of Tatoeba and NTREX, five languages and both directions:
# TLM on true pairs beats TLM on shuffled ones (raw), and TLM beats MLM after centring. The other two contrasts are exploratory.
# Control (5): TLM's training loss is lower on true pairs than on shuffled ones, so the translation is there to be used.
06_cross_lingual_objectives:
  parts: [layouts, objectives, translation, ablations]
  seeds: [10, 11, 12, 13, 14]
  fewer_seeds: {ablations: 3, other_objectives: 1}
  test_pairs: 500
  news_pairs: 200
  dev_pairs: 150
  layers: null
  objectives: [mlm, mlm+tlm, ranking, mlm+tlm+xlco, mlm+tlm+camlm+btmlm, mrtd+trtd, tlm+veco, clm, mass, mbart]
  pretraining: {steps: 60, batch_size: 32, learning_rate: 1.0e-4}
  probe_rows: {train: 1000, test: 200}
  shuffled: true
  alphas: []
  translation_recipe: {steps: 240, learning_rate: 5.0e-5, dropout: false, evaluate_every: 10}
  scored_layer: 7
