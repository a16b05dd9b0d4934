# The shipped speaker. Run it from the repository's root.
encoder:
  name: HuggingFaceTB/SmolVLM-500M-Instruct
lora:
  descriptions: dataset_scripts/open_explanations/explanations.csv
epochs: 2
batch_size: 4
learning_rate: 2.0e-3
warmup_steps: 20
gradient_accumulation: 4 # on a CPU, one picture at a time is the quickest
