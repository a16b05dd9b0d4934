# A second stage for a trained speaker: give it with --init-from.
self_critical:
  candidates: 5
  emotion_reward: 0.1
config: # it rewards the unguided speaker's captions, so that is the one that should write
  emotion_dropout: 0
  image_dropout: 0
  emotion_scale: 1
  image_scale: 1
epochs: 2
min_steps: 0
batch_size: 32
learning_rate: 2.0e-4
weight_decay: 0
warmup_steps: 20
schedule: linear
select_by: cider
