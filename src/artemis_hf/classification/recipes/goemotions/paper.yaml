# The authors' RoBERTa.
encoder:
  name: FacebookAI/roberta-base
  frozen: []
  learning_rate: 2.0e-5
max_tokens: 128
epochs: 5
learning_rate: 2.0e-5
weight_decay: 0
warmup_steps: 0
