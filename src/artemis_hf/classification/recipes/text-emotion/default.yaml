# A six-layer encoder that a CPU can tune. Its word table, half of its weights, stays frozen.
encoder:
  name: sentence-transformers/all-MiniLM-L6-v2
  tune: true
  frozen: [embeddings.word_embeddings]
  learning_rate: 1.5e-4
max_tokens: 64
epochs: 2
min_steps: 100
batch_size: 32
learning_rate: 2.0e-3
weight_decay: 0.01
clip_norm: 1
warmup_steps: 100
