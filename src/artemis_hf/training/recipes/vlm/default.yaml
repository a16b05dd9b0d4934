# SmolVLM with LoRA. At 256 px an image is 16 tokens. docs/results.md has the measurements behind these settings.
model: artemis_hf.vlm.modeling.VlmModel
encoder:
  name: HuggingFaceTB/SmolVLM-256M-Instruct
  image_size: 256
lora:
  rank: 32
config:
  question: Why does this painting evoke {emotion}?
generation:
  max_new_tokens: 40
  min_new_tokens: 4
  no_repeat_ngram_size: 3
text:
  truncate: 60
epochs: 2
min_steps: 50
batch_size: 8 # paintings, each with its captions
learning_rate: 1.0e-3
weight_decay: 0.01
clip_norm: 1
warmup_steps: 30
