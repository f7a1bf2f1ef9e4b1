# smoke: the built-in sample and tiny random models, with no network. It checks the code and shows no result.
# Each key is a notebook's name, and holds the values that replace those of its parameters cell.

03_cet:
  model: tiny-bert
  auto_rows: {train: 48}
  epochs: 2
  learning_rate: 1.0e-3
  recipe: {}

03_cet_baselines:
  rivals: [bss, r3f, mixout, recadam:midpoint=1, childtune_f, childtune_d, reinit:layers=1, noisytune, lora, cet_lora]

03_cet_training:
  controls: [random, blind, half, augmentation]
  ablations: {k: [1], w0: [0.5], input_format: [all_option]}
  transfer: [arc_easy]
  cloze_model: tiny-roberta
  large_model: tiny-distilbert
  large_methods: {csqa: [cet], obqa: [finetune, cet]}
  large_recipes: {csqa: {evaluate_every: 1}}

02_reference_retrieval:
  sentence_encoder: tiny-bert

04_calibration:
  dataset: [snli, swag]
  model: [tiny-bert]
  methods: [finetune, smoothing, mixup, mixup_smoothing, guided, mixup:layer=words]
  more_seeds: [1]
  more_seeds_for: [finetune]
  epochs: 2
  batch_size: 8
  learning_rate: 1.0e-3
  recipes: {swag: {epochs: 1}}
  bert_seeds: true
  score_last: true

04_calibration_language_models:
  questions: [arc_easy, obqa]
  language_models: [tiny-gpt2, tiny-llama]
  dev_rows: 8
  test_rows: 8
  letter_rows: 4

07_grounded_generation:
  model: tiny-t5
  encoder: tiny-bert
  sources: [none, random, gold]
  objectives: [mlm, mlm_nsp]
  k: 2
  recipe: {batch_size: 8, learning_rate: 1.0e-2}
  knowledge: {auto: {train: 0, max_target: 8}, segment_length: 128}
  figure_rows: 2
  long_rows: 2
  long_tokens: 200
  segments: {auto: {max_target: 8}}
  distance: {auto: {train: 4, dev: 2, max_target: 8}, segment_length: 128}
  pretraining: {auto: {max_target: 8}}
  decoding: {auto: {max_target: 24}}
  mlm_nsp: {steps: 4}
  lengths: [256, 512]

05_exposure_bias:
  released_oracle: tiny-gpt2
  released_student: tiny-llama
  probed_rows: 4
  positions: 8
  greedy: true
  small_oracle: {width: 32, layers: 1, vocabulary: 500, max_length: 16, recipe: {steps: 30, batch_size: 16, learning_rate: 5.0e-3, evaluate_every: 30}}
  students: {width: 16, layers: 1, positions: 8, recipe: {steps: 4, batch_size: 16, learning_rate: 5.0e-3}}

05_exposure_bias_mitigations:
  model: tiny-t5
  auto_rows: {train: 96, dev: 3, test: 24}
  max_length: 12
  batch_size: 8
  learning_rate: 3.0e-3
  small_model: {width: 32, layers: 1, vocabulary: 500, max_length: 16, recipe: {steps: 30, batch_size: 16, learning_rate: 5.0e-3, evaluate_every: 30}}
  small_data: [multi30k]
  branch: true
  small_cures: [gentle, token_coin, word_oracle, gentle_uniform, always]
  other_cures: []
  small_recipe: {epochs: 2, schedule: linear, checkpoint: last}
  small_auto_rows: {dev: 3}

06_cross_lingual:
  parts: [retrieval, linear, intents, levelled, all_locales, cantonese, xnli, layouts, objectives, translation, ablations]
  model: [tiny-bert, tiny-xlm-roberta]
  auto_steps: 2
  recipe: {batch_size: 8, learning_rate: 1.0e-3}
  cantonese_recipe: {}
  levelled_recipe: {steps: 3, evaluate_every: 1, frozen_layers: 1}
  base_model: tiny-xlm-roberta
  objectives: [mlm, clm, mlm+tlm, ranking, mlm+tlm+xlco, mrtd+trtd, mlm+tlm+camlm+btmlm, tlm+veco, mass, mbart]
  pretraining: {steps: 2, batch_size: 8, learning_rate: 1.0e-3}
  news_pairs: 4
  layout_pairs: 4
  warm_up: 1
  shuffled: true
  alphas: [1.0]
  pair_limits: [4]
