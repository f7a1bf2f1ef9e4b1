# cpu: real data, mostly with small and base models, for hours on a CPU. Its results are committed.
# Each key is a notebook's name, and holds the values that replace those of its parameters cell.

01_data_inspection:
  auto_rows: {}

# One seed of each method with MiniLM, which shows that it runs.
03_cet_baselines:
  auto_rows: {}
  seeds: [10]
  batch_size: 32
  learning_rate: 1.0e-4
  recipe: {warmup: 0.1, head_learning_rate: 1.0e-2, evaluate_every: 89, checkpoint: last}
  rivals: [bss, r3f, mixout, recadam:midpoint=15, childtune_f, childtune_d, reinit:layers=1, noisytune]

# Primary (5 seeds): CET with the weight 0.7 beats fine-tuning, and beats its references as ordinary rows of the same weight.
# The metric is accuracy on the dev and test rows together, at the last step. CET with the published 0.9 is exploratory.
# Controls: fine-tuning overfits, and beats the untrained model. A pilot on the dev rows of seed 9 passed both.
03_cet_training:
  dataset: [csqa]
  model: FacebookAI/roberta-base
  auto_rows: {train: 1700}
  redraw: true
  seeds: [20, 21, 22, 23, 24]
  methods: [finetune, cet:w0=0.7, augmentation:w0=0.7, cet]
  controls: []
  shared_epochs: 1
  epochs: 4
  learning_rate: 5.0e-5
  recipe: {warmup: 0.05, head_learning_rate: 1.0e-3, frozen_layers: 8, dropout: false, checkpoint: last}
  further_seeds: [0, 1]
  # Hours by itself, and 12 GB. To leave it out: --set large_model=
  large_model: FacebookAI/roberta-large
  large_recipe: {learning_rate: 1.0e-5, head_learning_rate: 1.0e-2, warmup: 0.1, beta2: 0.98, frozen_layers: 0}
  large_methods: {csqa: [cet], obqa: [finetune, cet]}
  large_recipes:
    csqa: {epochs: 1, steps: 160, evaluate_every: 40}  # 0.3 of an epoch
    obqa: {epochs: 2, steps: 388, checkpoint: best}  # an epoch and a quarter
  large_dev_rows: {csqa: 500}

# Exploratory, with `further_seeds`.
03_cet_training_analysis:
  dataset: [obqa]
  auto_rows: {}
  epochs: 1
  batch_size: 32
  learning_rate: 3.0e-5
  recipe: {warmup: 0.1}
  transfer: [arc_easy, arc_challenge]
  cloze_model: distilbert/distilroberta-base
  cloze_head_dropout: true

02_reference_retrieval:
  similarity: spacy

# The measure is the KL from the oracle at each position, the end token's included, averaged with the weight of the
# oracle's sentences that reach that position. The excess is that after the student's samples, minus that after the oracle's.
# Primary (5 seeds, test sources): under teacher forcing the excess is above zero; two-pass sampling shrinks it; and it
# does so more than random tokens. Controls: the oracle scores over 20 BLEU, and the students over 15.
# Exploratory: two-pass sampling raises the KL after the oracle's prefixes, lowers it after the student's own, and raises
# BLEU; the excess is above zero after greedy prefixes. Primary (no training): distilgpt2's excess over gpt2 is above zero.
05_exposure_bias:
  probed_rows: 256
  greedy: true
  small_oracle:
    seed: 20
    vocabulary: 4000
    width: 192
    layers: 2
    dropout: 0
    recipe: {learning_rate: 1.5e-3, beta2: 0.98, batch_size: 64, epochs: 5, warmup: 0.12, evaluate_every: 1135,
             checkpoint: last, micro_batch_tokens: 1024}
  seeds: [21, 22, 23, 24, 25]
  # Four shared epochs at a constant rate, and then one for each branch, in which the rate falls to 0.
  students:
    recipe: {learning_rate: 2.0e-3, beta2: 0.98, batch_size: 64, epochs: 4, warmup: 0.15, schedule: constant,
             dropout: false, micro_batch_tokens: 1024}
  branch_recipe: {epochs: 1, warmup: 0.05, schedule: linear}

# Primary, with t5-small (5 seeds): BLEU on the training pairs falls from the middle checkpoint to the last; and sampling
# whole sentences raises test BLEU at the checkpoint with the best dev BLEU. Control: the held-out loss rises late.
# Primary, with the small model (7 seeds): two-pass sampling with p falling to 0.9, and the word oracle, each beat teacher
# forcing in test BLEU at the last step. Controls: teacher forcing scores over 20 BLEU, and always sampling is worse (3).
05_exposure_bias_mitigations:
  dataset: [koran]
  auto_rows: {train: 500, dev: 160, test: 900, general: 100}
  short_first: null
  seeds: [10, 11, 12, 13, 14]
  epochs: 12
  learning_rate: 5.0e-4
  checkpoints: 4
  # The notes' set-up: 2,000 pairs with as much general text, at a rate too low to memorise them. It has no claim.
  figure_settings:
    general_share: 0.5
    auto_rows: {train: 2000, dev: 200, test: 200, general: 20}
    short_first: 24
    seeds: [30]
    learning_rate: 1.0e-4
    recipe: {steps: 1000}
    checkpoints: 10
  # Four shared epochs at a constant rate, and then two for each arm, in which the rate falls to 0.
  # Hours by itself, and not about `dataset`. To leave it out: --set small_model=null
  small_model:
    recipe: {learning_rate: 8.0e-4, beta2: 0.98, batch_size: 64, epochs: 4, warmup: 0.15, schedule: constant,
             checkpoint: last, micro_batch_tokens: 1024}
  small_data: [multi30k]
  branch: true
  small_seeds: [16, 15, 14, 13, 12, 11, 10]
  small_cures: [gentle, word_oracle, always]
  seed_limits: {always: 3}
  other_cures: []
  small_recipe: {learning_rate: 8.0e-4, beta2: 0.98, batch_size: 64, epochs: 2, schedule: linear, checkpoint: last,
                 micro_batch_tokens: 1024}
  small_changes: {checkpoints: 2}

# Primary (no seeds), in accuracy on all of MASSIVE's test rows, as the mean of the four languages not trained on: with a
# linear classifier LaBSE beats MiniLM, and it beats the fine-tuned MiniLM (5 seeds), which is the best of the 450-step runs.
# Control: the linear classifiers beat the majority class there. Check: LaBSE's Tatoeba scores are the published ones.
# Primary (5 seeds), on the same measure: after 450 steps XLM-R beats mBERT; and after four epochs LaBSE beats XLM-R,
# MiniLM, and its own linear classifier. Control: for every encoder, the last epoch adds under 2 points of dev accuracy.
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
    sentence-transformers/LaBSE: [intents, all_locales, cantonese, without_mandarin]
    FacebookAI/xlm-roberta-base: [linear]
    google-bert/bert-base-multilingual-cased: [linear, levelled]
  auto_steps: 450  # an epoch and a quarter of English MASSIVE
  recipe: {batch_size: 32, learning_rate: 7.0e-5, head_learning_rate: 2.0e-3, evaluate_every: 450}
  # XLM-R starts slowly: 100 steps leave it at 40% on the dev rows of its training languages.
  cantonese_recipe: {steps: 250, evaluate_every: 125}
  # Freezing the lower half saves a third of the arithmetic. Three epochs are too few: in pilots on seed 10, XLM-R's third
  # still added 2.5 points of dev accuracy at this rate, and 2.2 at half of it.
  levelled_recipe: {steps: 720, batch_size: 64, learning_rate: 2.0e-4, frozen_layers: 6, evaluate_every: 180}

# Retrieval is the mean of Tatoeba and NTREX, five languages and both directions, at the layer that raw dev pairs choose.
# Primary (no training): centring on the dev sentences' means improves it. One trial on Tatoeba's test came before this claim.
# Post hoc, as the trained scores were known: centring alone beats MLM + TLM.
# Primary (5 seeds): MLM + TLM beats MLM, and ranking and XLCO each beat MLM + TLM. The other objectives get one seed.
# Primary (5 seeds), at layer 7, with the same masks and no dropout: TLM on true pairs beats TLM on shuffled ones (raw), and
# TLM beats MLM after centring. Control: TLM's training loss is lower on true pairs, so the translation is there to be used.
# Control of an exploratory claim (3): Japanese, left out, gains more by ranking than by MLM on the same text.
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
  pair_limits: []
  translation_recipe: {steps: 120, dropout: false, evaluate_every: 10}

# Primary (RoBERTa on SNLI, 5 seeds, at the checkpoint of least dev loss): temperature scaling lowers ECE in domain and outside
# it; ECE is higher out of domain; label smoothing raises ECE in domain, and lowers it outside; Mixup costs accuracy, and raises
# ECE, in domain; and at the smoothed model's confidence the plain model has the lower ECE out of domain. The rest get one seed.
# Controls, on the dev rows: the plain model's fitted temperature is above 1, and its ECE is above the floor. A pilot on seed 9,
# with dropout in the frozen layers too, had a temperature of 1.13, and an ECE of 3.0 against a floor of 1.4.
# Mixup blends the input of the first layer that is trained, since frozen layers could not adapt to blended words.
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
  # Hours by themselves. To leave them out: --set larger={}
  larger:
    google-bert/bert-base-uncased: {epochs: 2, learning_rate: 5.0e-5, warmup: 0.1, weight_decay: 0}
    FacebookAI/roberta-base: {epochs: 2, learning_rate: 3.0e-5, warmup: 0.1, weight_decay: 0.1}

# Primary (no training; the mean of the models, on each set): by likelihood, accuracy is above chance, confidence is above accuracy,
# and scaling lowers ECE; by letter, A is chosen too often, and accuracy is lower than by likelihood.
04_calibration_language_models:
  questions: [arc_easy, obqa]
  language_models: [distilbert/distilgpt2, HuggingFaceTB/SmolLM2-135M, HuggingFaceTB/SmolLM2-135M-Instruct]
  dev_rows: 200
  test_rows: 500
  letter_rows: 120

# The metric is exact match on test questions. Masks are chosen on dev articles, by `choose_masks`.
# Primary, without training, for t5-small and for flan-t5-small: segments that meet in the best single layer beat those that
# never meet, and those that meet in the top layer. Control: meeting in every layer beats never meeting.
# Exploratory: the best layer, and the band, are no worse than all layers, within 5 points. Long inputs get no verdict.
# The band runs from the best layer to the top. That rule followed t5-small's dev sweep, on which the first one (the shortest
# band within 3 points of all layers) chose all layers.
# Primary, without training: with 5 passages, knowledge attention beats Fusion-in-Decoder. Its questions are not among the
# 1,000 on which that was first seen, with 3 passages. Control: retrieved passages beat none.
# Exploratory: knowledge attention beats our masked variant, and does better with 10 passages than with one.
# Primary (5 seeds): the cross-segment layer beats independent segments. Controls: full attention beats independent
# segments (3 seeds), and the layer's output passes 5% of its input.
# Exploratory: E2E's slots that are missed or invented (3 seeds); MLM against none and against MLM + NSP (1).
07_grounded_generation:
  seeds: [0, 1, 2, 3, 4]
  seed_limits: {full: 3, truncated: 1, segments: 1, pretraining: 1, decoding: 3}
  sources: [none, random, gold]
  k: 5
  other_k: [1, 3, 10]
  knowledge: {auto: {train: 0, dev: 48, test: 500}}
  figure_rows: 120
  timed_rows: 4
  seen_rows: 1000
  masks: {auto: {dev: 240}}
  second_model: google/flan-t5-small
  second_rows: 500
  long_rows: 100
  recipe: {batch_size: 8, learning_rate: 5.0e-4, warmup: 0.1}
  distance: {auto: {dev: 64, test: 500, steps: 360}, batch_size: 4, evaluate_every: 90, checkpoint: last}
  segments: {auto: {train: 1200, dev: 64}, evaluate_every: 50}
  pretraining: {auto: {train: 1200, dev: 100, test: 250}, segment_length: 32, epochs: 3, batch_size: 16, learning_rate: 2.0e-3}
  decoding: {auto: {train: 1200, dev: 100, test: 250}, batch_size: 16, evaluate_every: 50}
  small: {width: 128, layers: 2}
  mlm_nsp: {steps: 2500, batch_size: 32, learning_rate: 2.0e-3, evaluate_every: 500, dropout: false}
  objectives: [mlm, mlm_nsp]
  lengths: [256, 512, 1024, 2048, 4096]
  repeats: 3
