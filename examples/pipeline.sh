#!/bin/bash
# Standardises raw bytes from a pipe, and keeps them as bfloat16 beside their statistics.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# Arrays pass from one command to the next as .npy files.
head -c 1M /dev/urandom |
    kiln transform 'x / 255' -:uint8:1024x1024 -o - |
    kiln run 'm = mean(x); s = std(x); z = ((x - m) / s).astype(bfloat16)' - -o image.safetensors

echo "mean before: $(kiln transform x image.safetensors:m)"
spread=$(kiln reduce std 'x.astype(float32)' image.safetensors:z)
echo "standard deviation after: $spread"

# What is printed is a valid input.
[[ $(kiln transform 'abs(x - 1) < 0.01' "$spread") == True ]]
