"""Every figure of docs/performance.md, in some hours: all.py FOLDER."""

import subprocess
import sys
from pathlib import Path

# In this order, since later ones use the graphs of the first two.
SCRIPTS = [
    "decoding.py",
    "language_models.py",
    "curves.py",
    "scale.py",
    "neural.py",
    "ctc.py",
    "parakeet.py",
    "transducer.py",
    "whisper.py",
    "neural_confidence.py check",
    "rescoring.py",
    "training.py",
    "templates.py isolated unenrolled strings settings matching",
    "voices.py",
    "vosk_models.py",
    "pronunciations.py",
    "grammars.py",
    "rejection.py check",
    "rooms.py",
    "compensation.py --every 2 --first 1",
    "wake.py misses cost",
    "noisy_training.py",
    "serving.py",
    "recordings.py --every 2 --first 1",
    "results.py",
    "confidence.py check",
    "faults.py",
    "fuzz.py",
]

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for name, *parts in map(str.split, SCRIPTS):
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, Path(__file__).with_name(name), *parts, "--work", sys.argv[1]]
        subprocess.run(command, check=True)
