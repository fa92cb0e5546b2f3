"""Turns text into a token file, with a model's own tokenizer. It needs the package transformers.

python tokenize_text.py distilgpt2/ tokens.npy first.txt second.txt
gradwire train --init distilgpt2/ --data tokens.npy --val 0.05 --out run
"""

import argparse
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model", type=Path, help="a model folder with its tokenizer's files")
parser.add_argument("out", type=Path, help="the .npy file to write")
parser.add_argument("texts", type=Path, nargs="+", help="UTF-8 files, a document each")
arguments = parser.parse_args()
if arguments.out.suffix != ".npy":
    parser.error(f"{arguments.out} is not named .npy")
if not any((arguments.model / name).exists() for name in ("tokenizer.json", "vocab.json", "tokenizer.model")):
    parser.error(f"{arguments.model} has no tokenizer")

tokenizer = AutoTokenizer.from_pretrained(arguments.model)
dtype = np.uint16 if len(tokenizer) <= 2**16 else np.uint32
# Between documents only, so that a single one can serve as a prompt.
separator = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]

documents: list[np.typing.NDArray[np.unsignedinteger]] = []
for file in arguments.texts:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {file} as UTF-8: {error}")
    tokens = tokenizer.encode(text, add_special_tokens=False, verbose=False)
    documents.append(np.array(separator + tokens if documents else tokens, dtype))

np.save(arguments.out, np.concatenate(documents))
print(f"{sum(map(len, documents))} tokens in {arguments.out}")
