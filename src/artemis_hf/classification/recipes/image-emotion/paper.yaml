# ArtEmis v1's encoder, tuned on the paintings' emotion distributions.
encoder:
  name: timm/resnet34.tv_in1k
  image_size: 256
  grid_size: 0
  tune: true
  learning_rate: 5.0e-5
dropout: 0.3
epochs: 25
learning_rate: 5.0e-4
weight_decay: 0
patience: 5
