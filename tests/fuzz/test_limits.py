"""Each parser refuses what is beyond its limits (docs/limits.md), within a cap on memory and on work."""

import pytest
from cluster_seeds import FILE, STEP, properties, variables
from file_seeds import as_json, checkpoint, gzipped, idx, joined, npy, stored, tensor
from message_seeds import declaration, frame, order

MIB = 1 << 20
TERA = 1 << 40
# The processor's seconds do not depend on the machine's load, and none of these needs more than one or two.
CAPS = ["prlimit", f"--as={512 * MIB}", "--cpu=20"]


def bomb(byte):
    """Four gibibytes in four mebibytes."""
    return gzipped(byte * MIB) * 4096


def nested(depth):
    return "[" * depth + "]" * depth


def whole_safetensors(header):
    return b"\0" + len(header).to_bytes(8, "little") + header


def chain_of_includes():
    return joined(*(properties({}, f'<xi:include href="{number}"/>' * 50) for number in range(1, 8)))


def many_name_nodes():
    values = {"dfs.nameservices": "a," * 100_000, "dfs.ha.namenodes.a": "x," * 100_000}
    return properties(values | {"dfs.namenode.rpc-address.a.x": "x.invalid:1"})


def jpeg_of_side(side):
    picture = stored("data/fixtures/turned.jpg")
    size = picture.index(b"\xff\xc0") + 5
    return picture[:size] + side.to_bytes(2, "big") * 2 + picture[size + 4 :]


def config_of(value):
    return f'{{"labels": ["a", "b"], "model": {value}}}'


# The target, what the input is, a function that makes it, and a part of the error.
BEYOND = [
    ("safetensors", "header", lambda: b"\0" + TERA.to_bytes(8, "little"), "the limit is 16777216"),
    (
        "safetensors",
        "tensor",
        lambda: whole_safetensors(as_json({"a": tensor("U8", [TERA], 0, TERA)})),
        "cut short",
    ),
    ("safetensors", "nesting", lambda: whole_safetensors(b"[" * 16 * MIB), "more than 1048576 opening"),
    (
        "checkpoint",
        "config nesting",
        lambda: checkpoint(config=config_of(nested(500_000))),
        "nested more than 64",
    ),
    (
        "checkpoint",
        "config objects",
        lambda: checkpoint(config=config_of([{}] * 300_000)),
        "the config's /model",
    ),
    (
        "checkpoint",
        "progress nesting",
        lambda: checkpoint(progress=f'{{"a":{nested(500_000)},"b":1}}'),
        "epoch_tally",
    ),
    (
        "checkpoint",
        "progress keys",
        lambda: checkpoint(progress=as_json(dict.fromkeys(range(300_000))).decode()),
        "epoch_tally",
    ),
    ("model_config", "size", lambda: b" " * (32 * MIB + 1), "the limit is 33554432"),
    ("model_config", "brackets", lambda: b"[" * 32 * MIB, "more than 1048576 opening"),
    ("model_config", "nesting", lambda: config_of(nested(500_000)).encode(), "nested more than 32"),
    ("model_config", "classes", lambda: as_json({"model": "mlp", "classes": TERA}), "from 1 to 1048576"),
    ("weight_index", "brackets", lambda: b"[" * 32 * MIB, "more than 1048576 opening"),
    ("idx", "shape", lambda: idx(0x08, [MIB, MIB], b""), "limit of 256 GiB"),
    ("idx", "gzipped shape", lambda: gzipped(idx(0x08, [MIB, 4096], b"")), "cannot hold the shape"),
    ("idx", "bomb", lambda: gzipped(idx(0x08, [1, 1], b"")) + bomb(b"\0"), "too long"),
    ("npy", "shape", lambda: npy("<f4", (TERA,), b""), "limit of 256 GiB"),
    ("npy", "elements", lambda: npy("<f4", (1 << 30,), b""), "cut short"),
    ("npy", "header", lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff", "the limit is 65536"),
    (
        "npy",
        "label",
        lambda: joined(npy("|u1", (1, 1), b"\0"), npy("<u4", (1,), b"\xff" * 4)),
        "0 to 1048575",
    ),
    ("tokens", "token", lambda: b"\2" + npy("<u4", (4,), b"\xff" * 16), "0 to 16777215"),
    ("click_log", "endless line", lambda: b"\0" + bomb(b"1"), "limit of 4194304 bytes"),
    ("click_log", "features", lambda: b"\0" + b"1" + b" 1:1" * 500_000, "limit of 65536 features"),
    ("click_log", "columns", lambda: b"\1" + b"1" + b"\t" * MIB, "the limit is 65536"),
    ("csv", "endless line", lambda: b"\0" + bomb(b"y"), "limit of 4194304 bytes"),
    (
        "csv",
        "endless quote",
        lambda: b"\0" + gzipped(b"a,y\n" + b"1,2\n" * 200 + b'1,"') + bomb(b"\n"),
        "not closed within",
    ),
    ("csv", "no header", lambda: b"\0" + bomb(b"\n"), "first 100 lines are empty"),
    ("csv", "fields", lambda: b"\0" + b"a,y\n1" + b"," * MIB, "limit of 65536 fields"),
    ("picture", "EXIF", lambda: stored("fuzz/findings/picture-chunk-longer-than-file"), "cut short"),
    ("picture", "pixels", lambda: jpeg_of_side(65_000), "claims 65000 x 65000"),
    (
        "launcher",
        "hosts",
        lambda: variables(STEP + "SLURM_STEP_NODELIST=n" + "[0-999999]" * 9),
        "at most 1048576 hosts",
    ),
    ("launcher", "nesting", lambda: b"TF_CONFIG=" + b"[" * 16 * MIB, "not a JSON object"),
    ("settings", "servers", lambda: b"SERVERS=2000000000", "must be 0 to 65534"),
    ("note", "addresses", lambda: b"gradwire-rendezvous-1 5e - 1 " + b"::1," * MIB + b" author", "no note"),
    ("frames", "message", lambda: b"\0" + frame(b"", TERA), "the limit is 65536"),
    ("server_orders", "result", lambda: b"\0" + order(1, "scan", result=1 << 31), "closed the link"),
    (
        "server_orders",
        "dense table",
        lambda: b"\0" + order(1, "declare", declaration(0, 0, 1 << 47)),
        "has to spare",
    ),
    ("server_orders", "row", lambda: b"\0" + order(1, "declare", declaration(1, 2, TERA)), "from 1 to 4096"),
    ("hadoop_config", "size", lambda: b" " * (16 * MIB + 1), "at most 16777216 bytes"),
    ("hadoop_config", "includes", chain_of_includes, "more than 64 files"),
    ("hadoop_config", "lists", many_name_nodes, "more than 256"),
    ("hadoop_tokens", "count", lambda: b"HDTS\0\x8c\xff\xff\xff\xff", "cut short"),
    ("hadoop_tokens", "length", lambda: b"HDTS\1\xff\xff\xff\xff\x07", "damaged"),
    ("webhdfs_replies", "nesting", lambda: b"\0\0" + b"[" * 32 * MIB, "not answer like WebHDFS"),
    ("webhdfs_replies", "values", lambda: b"\1\0[" + b"[]," * 10 * MIB, "not answer like WebHDFS"),
]


@pytest.mark.parametrize(
    ("target", "make", "error"), [pytest.param(t, m, e, id=f"{t}, {what}") for t, what, m, e in BEYOND]
)
def test_input_beyond_a_limit_is_refused(replay, sanitizer, tmp_path, target, make, error):
    if sanitizer:
        pytest.skip("a sanitizer needs terabytes of addresses")
    file = tmp_path / "input"
    file.write_bytes(make())
    assert error in replay(target, [file], under=CAPS)


def test_a_folders_entries_do_not_count_against_the_tokens_of_a_reply(replay, tmp_path):
    file = tmp_path / "input"
    file.write_bytes(b"\1\0" + as_json({"FileStatuses": {"FileStatus": [FILE] * 20_000}}))
    assert replay("webhdfs_replies", [file]) == "accepted\n"
