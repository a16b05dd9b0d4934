# Minutes on a laptop: a small encoder on small images, and half the sizes.
encoder:
  name: timm/resnet18.a1_in1k
  image_size: 128
  grid_size: 2
config:
  word_size: 96
  hidden_size: 160
  attention_size: 64
  dropout: 0.2
  feature_dropout: 0.2
max_captions: 8000
epochs: 4
min_steps: 200
learning_rate: 5.0e-3
warmup_steps: 30
