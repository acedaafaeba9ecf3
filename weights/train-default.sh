#!/usr/bin/env bash
# Train the shipped model: weights/train-default.sh CORPUS WORK
# CORPUS has train/ and valid/. Run it again after a stop or a kill, and it continues. The result is WORK/default.
set -euo pipefail
corpus=$1 work=$2 here=$(dirname "$0")

leg() {
    local output="$work/$1"
    shift
    [ -d "$output" ] && [ ! -e "$output.checkpoint" ] ||
        deer train --data "$corpus/train" --valid "$corpus/valid" --resume -o "$output" "$@"
}

leg stage1 --recipe "$here/first-leg.toml"
leg stage2 --recipe "$here/second-leg.toml" --init "$work/stage1"
# Both legs left the same 4% of the training rows unread. The router uses those, so all of valid still calibrates.
deer route-train --model "$work/stage2" --data "$corpus/train" --token-vote -o "$work/default"
