# SmolLM2-135M, prompted with words predicted from a frozen SigLIP2. model_cards/lm.md has the measurements.
model: artemis_hf.models.LmModel
encoder:
  name: google/siglip2-base-patch16-224
  grid_size: 4  # unused, but it lets this speaker share SAT's cached features
config:
  language_model: HuggingFaceTB/SmolLM2-135M
  lessons: 15000
  feature_dropout: 0.2
epochs: 1
min_steps: 150
batch_size: 24
learning_rate: 4.0e-4
betas: [0.9, 0.98]
clip_norm: 1
warmup_steps: 10
