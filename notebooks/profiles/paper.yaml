# paper: the sources' own data, models and settings. It needs a GPU.
# Each key is a notebook's name, and holds the values that replace those of its parameters cell.

01_data_inspection:
  auto_rows: {}

03_cet:
  dataset: [csqa, obqa, arc_easy, arc_challenge, qasc, piqa, siqa]
  auto_rows: {}
  model: FacebookAI/roberta-large
  seeds: [0, 1, 2]
  epochs: 50
  batch_size: 128
  learning_rate: 1.0e-5
  recipe:
    optimizer: radam
    head_learning_rate: 1.0e-2
    warmup: 150
    schedule: constant
    patience: 10
    sum_of_means: 8

03_cet_baselines:
  rivals: [bss, r3f, mixout, recadam, childtune_f, childtune_d, reinit, noisytune]

03_cet_training:
  controls: [random, blind, half]
  ablations: {k: [1, 3, 5, 7], w0: [0.5, 0.7, 0.97], threshold: [0.8], input_format: [all_option]}
  transfer: [arc_easy, arc_challenge]
  cloze_model: FacebookAI/roberta-large

02_reference_retrieval:
  dataset: [obqa, csqa, arc_easy, arc_challenge]
  similarity: spacy

# The notes have no oracle, so this is a larger form of our own experiment.
05_exposure_bias:
  probed_rows: 2000
  greedy: true
  small_oracle: {dropout: 0.3, recipe: {learning_rate: 8.0e-4, beta2: 0.98, batch_size: 128, epochs: 30, warmup: 0.1}}
  seeds: [0, 1, 2, 3, 4]
  students: {width: 256, layers: 3, recipe: {learning_rate: 8.0e-4, beta2: 0.98, batch_size: 128, epochs: 12, warmup: 0.15, schedule: constant}}
  branch_recipe: {epochs: 2, warmup: 0.05, schedule: linear}

05_exposure_bias_mitigations:
  general_share: 0.5
  auto_rows: {train: 2000, dev: 2000}
  short_first: null
  max_length: 256
  model: google-t5/t5-base
  seeds: [0, 1, 2]
  epochs: 20
  batch_size: 64
  learning_rate: 3.0e-4
  recipe: {micro_batch_tokens: 4096}
  checkpoints: 10
  cures: [sentence_coin, token_coin]
  small_model:
    vocabulary: 10000
    layers: 4
    dropout: 0.3
    max_length: 256
    recipe: {learning_rate: 8.0e-4, beta2: 0.98, batch_size: 128, epochs: 20, warmup: 2000, schedule: constant,
             checkpoint: last, micro_batch_tokens: 8192}
  small_data: [multi30k]
  branch: true
  small_seeds: [0, 1, 2]
  small_cures: [sentence_coin, gentle, token_coin, exponential, inverse_sigmoid, constant, always, argmax, softmax,
                top_k, sequential, sequential_always, gentle_uniform, uniform, word_oracle, sentence_oracle]
  small_recipe: {learning_rate: 8.0e-4, beta2: 0.98, batch_size: 128, schedule: linear, micro_batch_tokens: 8192}
  small_auto_rows: {dev: 1014}

# The survey has no experiment to copy. This is a recipe for one large GPU.
06_cross_lingual:
  parts: [retrieval, linear, intents, all_locales, cantonese, xnli, layouts, objectives, translation, ablations]
  seeds: [0, 1, 2]
  auto_rows: {}
  test_pairs: null
  news_pairs: null
  dev_pairs: 300
  model:
    - sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    - FacebookAI/xlm-roberta-base
    - google-bert/bert-base-multilingual-cased
    - sentence-transformers/LaBSE
    - microsoft/infoxlm-base
  auto_steps: 9000
  recipe: {batch_size: 64, learning_rate: 3.0e-5, evaluate_every: 450, micro_batch_tokens: 16384}
  cantonese_recipe: {steps: 800, evaluate_every: 80}
  xnli_recipe: {steps: 17000, learning_rate: 2.0e-5, evaluate_every: 1000}
  freeze_words: false
  layers: null
  objectives: [mlm, mlm+tlm, ranking, mlm+tlm+xlco, mlm+tlm+camlm+btmlm, mrtd+trtd, tlm+veco, clm, mass, mbart]
  pretraining: {steps: 4000, batch_size: 256, learning_rate: 5.0e-5, beta2: 0.98, micro_batch_tokens: 16384}
  contrast: {pooling: first, momentum: 0.9999, queue: 8192}
  probe_rows: {}
  layout_pairs: 400
  warm_up: 1000
  shuffled: true
  alphas: [0.0, 0.7, 1.0]
  pair_limits: [200, 2000]

07_grounded_generation:  # The source names no settings, so these are ours.
  model: google-t5/t5-base
  encoder: sentence-transformers/all-MiniLM-L6-v2
  seeds: [0, 1, 2]
  sources: [none, random, gold]
  objectives: [mlm, mlm_nsp]
  dropout: 0.1
  k: 5
  recipe: {batch_size: 32, learning_rate: 2.0e-4, warmup: 0.06, epochs: 3, evaluate_every: 100, micro_batch_tokens: 8192}
  other_k: [1, 3, 10]
  knowledge: {auto: {train: 0}}
  timed_rows: 20
  masks: {}
  second_model: google/flan-t5-base
  long_rows: 500
  segments: {auto: {max_target: 128}, epochs: 5}
  distance: {auto: {dev: 200}}
  pretraining: {auto: {max_target: 128}, epochs: 30, learning_rate: 1.0e-3, evaluate_every: 400, patience: 5}
  decoding: {evaluate_every: 500}
  small: {width: 256, layers: 4}
  mlm_nsp: {steps: 30000, batch_size: 128, learning_rate: 1.0e-3, evaluate_every: 3000}
  top_k: [5, 50]
  top_p: [0.5, 0.8, 0.95]
  lengths: [512, 1024, 2048, 4096, 8192]
  repeats: 5

04_calibration:
  dataset: [snli, qqp, swag]
  shifted: {snli: mnli, qqp: twitterppdb, swag: hellaswag}
  model: [google-bert/bert-base-uncased, FacebookAI/roberta-base]
  methods: [finetune, smoothing, mixup, mixup_smoothing, guided]
  train_rows: null
  dev_rows: null
  test_rows: null
  seeds: [0, 1, 2]
  other_layer: true
  epochs: 3
  batch_size: 16
  learning_rate: 2.0e-5
  recipe: {schedule: constant, weight_decay: 0, clip_norm: 1.0}
  recipes:
    FacebookAI/roberta-base: {batch_size: 32, learning_rate: 1.0e-5, weight_decay: 0.1}

04_calibration_language_models:
  questions: [arc_easy, obqa]
  language_models: [openai-community/gpt2, HuggingFaceTB/SmolLM2-135M, HuggingFaceTB/SmolLM2-135M-Instruct]
  dev_rows: null
  test_rows: null
  letter_rows: 2376  # all of them
