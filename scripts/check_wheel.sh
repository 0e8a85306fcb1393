#!/usr/bin/env bash
# Build the wheel, install it in an empty environment outside the checkout, and use it there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch"
export NUMBA_CACHE_DIR=$scratch/kernels # a first start, as a new user has it

"${PYTHON:-python3}" -m venv venv
venv/bin/pip wheel --quiet --no-deps "$checkout"
venv/bin/pip install --quiet rtbss-*.whl

# Every file of the three packages, with the arrays and the monitor page, is in the wheel.
site=$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
for package in rtbss daemon/rtbss_daemon clients/rtbss_client; do
    diff --recursive --brief --exclude __pycache__ "$checkout/$package" "$site/${package#*/}"
done

# The install is read-only. That does not stop root, so also look for what was written.
chmod -R a-w venv
touch installed

venv/bin/rtbss demo --out demo
venv/bin/rtbss separate "$site/rtbss_daemon/demo_recording/meeting.flac" --array triangle --out separated
ls {demo,separated}/{talker-{1,2,3,4}.wav,rest.wav,states.jsonl,talkers.rttm} >/dev/null
if find venv -newer installed | grep .; then
    echo "rtbss wrote those into its own install." >&2
    exit 1
fi
echo "The wheel works."
