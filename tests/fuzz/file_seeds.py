"""Small files that each target accepts. The head of a target's source says how its input is laid out."""

import gzip
import json
import struct
from pathlib import Path

TESTS = Path(__file__).parents[1]


def stored(name):
    return (TESTS / name).read_bytes()


def joined(*parts):
    return b"\n==\n".join(parts)


def as_json(value):
    return json.dumps(value, separators=(",", ":")).encode()


def unsigned(name, *dropped):
    """A stored safetensors file as tensor_file.hpp has it."""
    content = stored(name)
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    for key in ("gradwire_crc32", *dropped):
        del header["__metadata__"][key]
    return as_json(header) + b"\0" + content[end:]


def tensor(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def checkpoint(**changes):
    total = {"sum": 1.5, "weight": 2}
    progress = {"steps": 6, "epochs": 1, "position": 2, "dataset_size": 9, "batch": 2, "decay_end": 8}
    progress["epoch_tally"] = {"samples": 2, "loss": total, "metrics": {"accuracy": total}}
    progress["stream"] = {"signature": "a", "checksum": 77, "ended": False}
    metadata = {"gradwire_checkpoint": "3", "optimizer": "sgd", "seed": "3", "metrics_bytes": "8"}
    metadata["config"] = json.dumps({"labels": ["a", "b"], "model": {"name": "tiny"}})
    metadata["progress"] = json.dumps(progress)
    tensors = {"model/weight": tensor("F32", [2], 0, 8), "residual/weight": tensor("F32", [1, 2], 8, 16)}
    return as_json({"__metadata__": metadata | changes} | tensors) + b"\0" + bytes(16)


def npy(dtype, shape, elements, fortran=False):
    header = repr({"descr": dtype, "fortran_order": fortran, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + elements


def idx(code, shape, elements):
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape) + elements


def gzipped(content):
    return gzip.compress(content, mtime=0)


def event(payload):
    def with_checksum(content):
        crc = 0xFFFFFFFF
        for byte in content:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
        crc ^= 0xFFFFFFFF
        return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    return with_checksum(struct.pack("<Q", len(payload))) + with_checksum(payload)


LIBSVM = b"1 3:0.5 17:-2e3 qid:4 # note\r\n# heading\n"
LIBSVM += b'-1 -7:1 7.0:+1 caf\xc3\xa9:2 "a":1\n+1 18446744073709551614:1\n'
CRITEO = b"1" + b"\t5" * 13 + b"\t68fd1e64" * 26 + b"\n"
TABLE = b"a,b,c,y\n1,red,2.5,yes\n2,blue,,no\n3,red,NA,yes\n4,green,-1e3,no\n"
DIALECT = (
    'sep=;\r\nTitle\r\nPrice;Share;Day;Note;y\r\n"1.234,5 €";5 %;2024-01-31;"two\r\nlines";1,5\r\n'
    '(7,25);12 %;2024-02-01;cafe\u0301;2\r\n# comment\r\n;;;;\r\n3;0 %;2024-02-02;"5"" disk";3\r\n'
)
PICTURES = {
    "input_size": [3, 8, 8],
    "crop_pct": 0.9,
    "interpolation": "bilinear",
    "mean": [0.5],
    "std": [1, 1, 1],
}
PREPROCESSING = {"scale": 0.5, "mean": 0, "deviation": 1}
CONFIGS = [
    {"model": "cnn", "labels": ["a", "b"], "input": [1, 8, 8], "preprocessing": PREPROCESSING},
    {"model": "mlp", "classes": 3, "pictures": PICTURES},
    {"model": "gpt", "vocabulary": 256, "width": 8, "heads": 2, "eps": 1e-5, "gelu": "exact"},
    {
        "model_type": "gpt2",
        "architectures": ["GPT2Model"],
        "hidden_size": 12,
        "n_inner": 4,
        "dtype": "float16",
    },
    {"architecture": "resnet18", "num_classes": 2, "label_names": {"1": "b"}, "pretrained_cfg": PICTURES},
    {
        "architecture": "resnet50",
        "input_size": [1, 8, 8],
        "preprocessing": PREPROCESSING,
        "model_args": {"in_chans": 1},
    },
]
ROWS = b'{"step":1,"loss":2}\n{"step":2,"loss":1}\n{"step":2,"usage":{}}\n{"step":3,"loss":1}\n{"step":4,'
MIXED = {"a": tensor("BF16", [2], 0, 4), "b": tensor("F16", [1, 1], 4, 6), "c": tensor("BOOL", [], 6, 7)}

FILE_SEEDS = {
    "safetensors": [
        b"\0" + stored("compat/0.1/files/weights.safetensors"),
        b"\1" + as_json(MIXED) + bytes(8),
    ],
    "checkpoint": [checkpoint(), checkpoint(tables="[]", table_folder="tables-3+", reproducible="")],
    "sparse_table": [
        joined(
            unsigned("compat/0.1/files/sparse-table-v1/manifest.safetensors", "parts"),
            unsigned("compat/0.1/files/sparse-table-v1/part-00000.safetensors"),
        )
    ],
    "run_tag": [stored("compat/0.1/files/run-tag-v1.json")],
    "run_logs": [b"\2" + ROWS],
    "event_file": [event(b"\x10\x02\x2a\x05\x0a\x03\x0a\x01a") + event(b"\x10\x09\x2a\x00")],
    "model_config": [stored("compat/0.1/files/tabular-v1/config.json"), *map(as_json, CONFIGS)],
    "weight_index": [as_json({"metadata": {}, "weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})],
    "idx": [
        joined(idx(0x08, [2, 2, 2], bytes(range(8))), idx(0x08, [2], b"\0\1")),
        joined(gzipped(idx(0x0B, [2, 2], bytes(8))), gzipped(idx(0x0D, [2], bytes(8)))),
    ],
    "npy": [
        joined(npy("<f2", (2, 3), bytes(range(12)), fortran=True), npy(">i4", (2,), bytes(8))),
        joined(npy("|u1", (1, 5, 5, 3), bytes(range(75))), npy("<f8", (1, 1), bytes(8))),
    ],
    "tokens": [b"\0some plain text", b"\1" + b"\7\0\1\1" * 70, b"\2" + npy(">i4", (2, 3), b"\0\0\0\5" * 6)],
    "click_log": [
        b"\0" + LIBSVM,
        b"\0" + gzipped(LIBSVM),
        b"\0" + CRITEO,
        b"\2" + b'1\t-2.5\t" a "\n0\t\t\n',
    ],
    "csv": [
        b"\0" + joined(TABLE, b"c,B,a\n1,pink,2\n"),
        b"\x50" + gzipped(TABLE),
        b"\2" + TABLE.decode().encode("utf-16"),
        b"\0" + DIALECT.encode(),
    ],
    "exif": [b"MM\0*" + struct.pack(">IHHHIHH", 8, 1, 0x112, 3, 1, 6, 0)],
    "picture": [stored("data/fixtures/turned.jpg"), stored("data/fixtures/turned.png")],
    "labels": ["\ufeffcat\r\n\r\n dog \ncafé".encode()],
}
