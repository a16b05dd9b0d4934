# It shares the feature caches of the small SAT and M².
encoder:
  name: timm/resnet18.a1_in1k
  image_size: 128
  grid_size: 2
region_encoder:
  image_size: 96
  regions: 5
config:
  hidden_size: 128
  intermediate_size: 256
  encoder_layers: 2
  num_hidden_layers: 1
  memory_slots: 8
max_captions: 8000
epochs: 4
min_steps: 200
learning_rate: 3.0e-3
warmup_steps: 50
