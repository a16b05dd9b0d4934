# Minutes on a laptop: a small encoder on small images, half the language model, and fewer captions.
encoder:
  name: timm/resnet18.a1_in1k
  image_size: 128
  grid_size: 2
config:
  language_model: distilbert/distilgpt2
  lessons: 3000
  candidates: 3
max_captions: 8000
min_steps: 100
learning_rate: 3.0e-4
