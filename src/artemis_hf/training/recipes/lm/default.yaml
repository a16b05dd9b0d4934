# SmolLM2-135M, prompted with words that are predicted from a frozen SigLIP2. model_cards/lm.md explains the design.
model: artemis_hf.models.LmModel
encoder:
  name: google/siglip2-base-patch16-224
  # The grid is not used. It lets this speaker share SAT's cached features.
  grid_size: 4
config:
  # It is small enough to train on a CPU. It knows only English well.
  language_model: HuggingFaceTB/SmolLM2-135M
  # The language model learns from the best captions alone, so that it does not copy the faults of the others.
  lessons: 15000
  feature_dropout: 0.2
# The language model can write already, and learns only the task.
epochs: 1
min_steps: 150
batch_size: 24
learning_rate: 4.0e-4
betas: [0.9, 0.98]
clip_norm: 1
warmup_steps: 10
