#!/bin/bash
# A constructed launch of the usual size, for the benchmark. It is only ever read.
#SBATCH --nodes=1
#SBATCH --gres=gpu:8
set -euo pipefail
export CUDA_DEVICE_MAX_CONNECTIONS=1

SIZE=${1:-medium}
case $SIZE in
small) LAYERS=12 HIDDEN=768 HEADS=12 ;;
medium) LAYERS=24 HIDDEN=2048 HEADS=16 ;;
*) LAYERS=32 HIDDEN=4096 HEADS=32 ;;
esac
GPUS=8 TP=2 PP=2 MICRO=4 STEPS=8
DP=$((GPUS / (TP * PP)))
GLOBAL=$((MICRO * STEPS * DP))
ROOT=$(dirname "$0")
NAME="gpt-${SIZE}-tp${TP}-pp${PP}-$(date +%F)"
CONFIG=$ROOT/ds_$SIZE.json

cat >"$CONFIG" <<JSON
{
  "train_batch_size": $GLOBAL,
  "train_micro_batch_size_per_gpu": $MICRO,
  "gradient_accumulation_steps": $STEPS,
  "zero_optimization": {"stage": 1},
  "bf16": {"enabled": true}
}
JSON

MODEL=(
    --num-layers "$LAYERS" --hidden-size "$HIDDEN" --num-attention-heads "$HEADS"
    --seq-length 2048 --max-position-embeddings 2048
    --tensor-model-parallel-size "$TP" --pipeline-model-parallel-size "$PP"
)
TRAINING="--micro-batch-size $MICRO --global-batch-size $GLOBAL --train-iters 10000 \
    --lr 3e-4 --min-lr 3e-5 --lr-decay-style cosine --clip-grad 1.0 --bf16"
for kind in log save eval; do
    TRAINING="$TRAINING --$kind-interval 100"
done
if [ "${CHECKPOINT:-yes}" = yes ]; then
    TRAINING+=" --checkpoint-activations"
fi

# shellcheck disable=SC2086
torchrun --nproc_per_node "$GPUS" pretrain_gpt.py "${MODEL[@]}" $TRAINING \
    --save "$ROOT/$NAME" --deepspeed --deepspeed_config "$CONFIG" --zero-stage 1 2>&1 | tee "$NAME.log"
