# accelerate launch --config_file accelerate_configs/one-gpu.yaml train.py
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
mixed_precision: "no"  # the recipe's `precision: auto` then takes bf16 where the GPU has it
num_machines: 1
num_processes: 1
use_cpu: false
