#!/usr/bin/env bash
# Train the shipped model: weights/train-default.sh CORPUS WORK
# CORPUS has train/ and valid/. Run it again after a stop or a kill, and it continues. The result is WORK/default.
set -euo pipefail

[ -d "$2/stage1" ] && [ ! -e "$2/stage1.checkpoint" ] ||
    deer train --data "$1/train" --valid "$1/valid" --seed 0 --resume -o "$2/stage1"
# Stage 1 left 4% of the training rows unread; the router uses those, so all of valid still calibrates.
deer route-train --model "$2/stage1" --data "$1/train" --seed 0 -o "$2/default"
