# A small speaker that learns the synthetic gallery in under a minute.
encoder:
  name: timm/resnet18.a1_in1k
  image_size: 128
config:
  word_size: 64
  hidden_size: 192
  attention_size: 96
  dropout: 0.2
  feature_dropout: 0.1
  word_dropout: 0
text:
  min_count: 1
  shortest_percentile: 0
generation:
  num_beams: 1
epochs: 12
min_steps: 0
learning_rate: 4.0e-3
warmup_steps: 30
