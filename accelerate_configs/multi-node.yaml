# On each machine, with its own RANK from 0, and with the dataset and --out on a disk that all of them share:
# accelerate launch --config_file accelerate_configs/multi-node.yaml --machine_rank RANK --main_process_ip ADDRESS train.py
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
main_process_port: 29500
mixed_precision: "no"  # the recipe's `precision: auto` then takes bf16 where the GPUs have it
num_machines: 2
num_processes: 8  # over all machines
rdzv_backend: static
same_network: true
use_cpu: false
