# accelerate launch --config_file accelerate_configs/multi-gpu.yaml --num_processes GPUS train.py
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
mixed_precision: "no"  # the recipe's `precision: auto` then takes bf16 where the GPUs have it
num_machines: 1
num_processes: 4
use_cpu: false
