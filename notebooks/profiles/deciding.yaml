# deciding: the experiments that would settle each study's primary claims, as fixed before their runs.
# Once an experiment's runs are committed, its entry moves to cpu.yaml.

# Primary: CET beats fine-tuning on CommonsenseQA (10 seeds) and on OpenBookQA (6), and beats random references on
# CommonsenseQA (5). The metric is accuracy on the dev and test rows together.
# Controls (5 seeds): fine-tuning beats a model that is blind to the question, and one trained on half of the rows.
03_cet:
  auto_rows: {}
  epochs: 1
  batch_size: 32
  learning_rate: 1.0e-4
  recipe: {warmup: 0.1, head_learning_rate: 1.0e-2, evaluate_every: 89, checkpoint: last}

03_cet_training:
  dataset: [csqa, obqa]
  seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
  methods: [finetune, cet, blind, half]
  controls: [random]
  seed_limits: {obqa: 6, random: 5, blind: 5, half: 5}

03_cet_baselines:
  seeds: [10, 11, 12]
  rivals: [bss, r3f, mixout, recadam:midpoint=15, childtune_f, childtune_d, reinit:layers=1, noisytune]
