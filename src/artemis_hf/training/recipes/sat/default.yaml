# Show, Attend and Tell on a frozen SigLIP2. docs/speakers.md has the measurements behind these settings.
model: artemis_hf.models.SatModel
encoder:
  name: google/siglip2-base-patch16-224
  grid_size: 4
config:
  standardize: true
  dropout: 0.3
  recurrent_dropout: false
  beam_temperature: 0.3
generation:
  no_repeat_ngram_size: 2
epochs: 6
min_steps: 300
batch_size: 64
learning_rate: 2.0e-3
weight_decay: 0.01
warmup_steps: 100
