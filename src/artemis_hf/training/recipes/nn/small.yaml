# It shares the small SAT's feature cache.
encoder:
  name: timm/resnet18.a1_in1k
  image_size: 128
  grid_size: 2
max_captions: 8000
