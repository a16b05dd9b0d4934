# The shipped speaker, tuned further. With another chat model as the encoder, new adapters are added to that.
model: artemis_hf.captioning.vlm.modeling.VlmModel
encoder:
  name: shipped
  # This is the model's own size. Smaller images are faster, but its captions then say far less about them.
  image_size: 512
lora:
  rank: 7 # the shipped adapter's, which keeps it under 10 MB
config:
  # A small model that describes the picture first names far fewer things that are not there.
  describe: Describe the picture.
  question: "{emotion}"
generation:
  max_new_tokens: 40
  min_new_tokens: 4
text:
  truncate: 60
epochs: 1
min_steps: 50
batch_size: 8 # paintings, each with its captions
learning_rate: 1.0e-3
weight_decay: 0.01
clip_norm: 1
warmup_steps: 30
