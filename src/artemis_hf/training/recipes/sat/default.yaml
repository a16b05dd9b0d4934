# Show, Attend and Tell on a frozen SigLIP2. docs/results.md has the measurements behind these settings.
model: artemis_hf.models.SatModel
encoder:
  name: google/siglip2-base-patch16-224
  grid_size: 4
config:
  standardize: true
  word_size: 256
  hidden_size: 384
  attention_size: 192
  deep_output: true
  dropout: 0.4
  recurrent_dropout: false
  feature_dropout: 0.3
  word_dropout: 0.1
  attention_penalty: 0.2
  direct_emotion: true
  emotion_dropout: 0.1
  image_dropout: 0.1
  emotion_scale: 1.25
  image_scale: 1.4
  beam_temperature: 0.3
text:
  shortest_percentile: 20
generation:
  num_beams: 3
  no_repeat_ngram_size: 2
epochs: 6
min_steps: 300
batch_size: 64
batch_per_gpu: true
learning_rate: 2.0e-3
weight_decay: 0.1
warmup_steps: 100
