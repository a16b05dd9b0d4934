# SmolVLM, tuned with LoRA.
model: artemis_hf.captioning.vlm.modeling.VlmModel
encoder:
  name: HuggingFaceTB/SmolVLM-256M-Instruct
  # This is the model's own size. Smaller images are faster, but its captions then say far less about them.
  image_size: 512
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
epochs: 1
min_steps: 50
batch_size: 8 # paintings, each with its captions
learning_rate: 1.0e-3
weight_decay: 0.01
clip_norm: 1
warmup_steps: 30
