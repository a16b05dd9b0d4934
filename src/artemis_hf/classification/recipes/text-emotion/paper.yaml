# ArtEmis v1's encoder, with the settings of the paper's GoEmotions model.
encoder:
  name: google-bert/bert-base-uncased
  frozen: []
  learning_rate: 2.0e-5
max_tokens: 128
epochs: 5
learning_rate: 2.0e-5
weight_decay: 0
warmup_steps: 0
