"""How the WebHDFS client finds its name node, says who it is, and bears faults."""

import base64
import getpass
import os
import random
import signal
import uuid
from pathlib import Path

import pytest
import webhdfs
from processes import wait_until
from real_hdfs import write_certificate, write_configuration
from storage_shell import StorageShell, failing, numbered_text
from webhdfs import RemoteError, WebHdfs

TEXT = numbered_text(300_000)
IMPATIENT = {"GRADWIRE_HDFS_TIMEOUT": "300ms"}


@pytest.fixture
def fs(tmp_path):
    with WebHdfs(tmp_path / "hdfs", name_nodes=2) as started:
        yield started


@pytest.fixture
def conf(tmp_path):
    (tmp_path / "conf").mkdir()
    return tmp_path / "conf"


@pytest.fixture
def start(build, processes, conf):
    return lambda **env: StorageShell(build, processes, {"HADOOP_CONF_DIR": conf} | env)


def names_in(fs):
    return sorted(path.name for path in fs.root.iterdir())


PASSING = ["drop", "lose_reply", "cut", "html", RemoteError("SafeModeException"), RemoteError("IOException")]


@pytest.mark.parametrize("fault", PASSING, ids=lambda fault: getattr(fault, "name", fault))
def test_nothing_is_doubled_or_lost_whichever_request_fails(fs, start, fault):
    shell = start()

    def spoil(*ops, node=None):
        assert fs.heal() == 0
        for op in ops:
            fs.inject(op, fault, node=node, times=1 if node else 2)

    spoil("CREATE", "RENAME")
    shell.write_file(f"{fs.url}/a", TEXT)
    spoil("APPEND")
    shell.append_file(f"{fs.url}/a", TEXT)
    spoil("OPEN", "GETFILESTATUS")
    assert shell.read_file(f"{fs.url}/a") == 2 * TEXT
    spoil("CREATE", "RENAME", node="name")
    assert shell.claim_file(f"{fs.url}/b", "mine")
    spoil("MKDIRS", "DELETE", "LISTSTATUS", node="name")
    shell.make_folder(f"{fs.url}/c")
    assert shell.list_folder(fs.url) == ["a", "b", "c"]
    shell.remove_folder(f"{fs.url}/c")
    assert fs.heal() == 0
    assert names_in(fs) == ["a", "b"]
    assert (fs.root / "a").read_text() == 2 * TEXT


def test_a_read_goes_on_where_it_was_cut_unless_the_file_is_another(fs, start):
    shell = start()
    (fs.root / "a").write_text(TEXT)
    fs.inject("OPEN", "cut", times=2)
    assert shell.read_file(f"{fs.url}/a") == TEXT
    assert [int(each.query["offset"]) for each in fs.requests if each.node == "data"] == [0, 150_000, 225_000]

    def replace(_request):
        (fs.root / "b").write_text(TEXT.upper())
        (fs.root / "b").replace(fs.root / "a")

    fs.inject("OPEN", "cut")
    fs.inject("OPEN", replace)
    with failing("replaced or removed while it was being read"):
        shell.read_file(f"{fs.url}/a")


def test_a_claim_that_a_rival_wins_while_the_reply_is_lost_is_lost(fs, start):
    def rival(_request):
        (fs.root / "claim").write_text("ours")
        return "lose_reply"

    fs.inject("RENAME", rival)
    assert not start().claim_file(f"{fs.url}/claim", "mine")
    assert names_in(fs) == ["claim"]
    assert (fs.root / "claim").read_text() == "ours"


@pytest.mark.long
def test_a_long_stream_takes_few_requests_and_little_memory(fs, start, tmp_path, sanitizer):
    content = random.Random(0).randbytes(1_000_003) * 170
    (fs.root / "a").write_bytes(content)
    shell = start()
    fs.inject("APPEND", "cut")
    shell.open_file(f"{fs.url}/a")
    shell.create_file(f"{fs.url}/b")
    shell.pour(4096)
    assert not (fs.root / "b").exists()
    shell.finish()
    assert (fs.root / "b").read_bytes() == content
    assert fs.count("OPEN") < 20
    assert len({each.client_port for each in fs.requests if each.node == "name"}) == 1
    status = Path(f"/proc/{shell.process.pid}/status").read_text()
    assert sanitizer or int(status.partition("VmHWM:")[2].split()[0]) < 120 << 10
    for name in "ab":
        (fs.root / name).unlink()


@pytest.mark.parametrize("fault", ["hang", "html"])
def test_it_gives_up_in_time_and_keeps_the_old_file(fs, start, fault):
    (fs.root / "a").write_text("old")
    fs.inject("*", fault, times=10**6)
    shell = start(**IMPATIENT)
    cause = {"hang": "no answer for", "html": "(HTTP status 503|no answer for)"}[fault]
    with failing(rf"Unavailable: cannot write .*/a: gave up after .*GRADWIRE_HDFS_TIMEOUT.*{cause}"):
        shell.write_file(f"{fs.url}/a", "new")
    assert (fs.root / "a").read_text() == "old"


def test_a_refusal_is_not_retried_and_leaves_nothing(fs, start):
    fs.inject("RENAME", RemoteError("NSQuotaExceededException", "the quota is used up\n\tat Java.stack"))
    with failing("Unavailable: cannot write .*NSQuotaExceededException: the quota is used up$"):
        start().write_file(f"{fs.url}/a", "text")
    assert fs.count("RENAME") == 1
    assert names_in(fs) == []


@pytest.mark.parametrize("fault", ["hang", RemoteError("SafeModeException")], ids=["in a request", "between"])
def test_a_wait_can_be_interrupted(fs, start, fault):
    fs.inject("*", fault, times=10**6)
    shell = start(GRADWIRE_HDFS_TIMEOUT="1h")
    shell.ask("exists", fs.url)
    wait_until(lambda: fs.requests, "the request")
    shell.process.send_signal(signal.SIGUSR1)
    with failing("Cancelled: cannot look for .*: interrupted"):
        shell.answer()


def test_a_gateway_that_cannot_replace_a_file_is_named(fs, start):
    fs.overwrites = False
    shell = start()
    shell.write_file(f"{fs.url}/a", "old")
    with failing("cannot replace a file in one step"):
        shell.write_file(f"{fs.url}/a", "new")
    assert names_in(fs) == ["a"]
    assert (fs.root / "a").read_text() == "old"


def test_a_gateway_may_send_a_files_bytes_itself(fs, start):
    fs.redirects_reads = False
    (fs.root / "a").write_text(TEXT)
    fs.inject("OPEN", "cut", node="name")
    assert start().read_file(f"{fs.url}/a") == TEXT
    assert [int(each.query["offset"]) for each in fs.requests if each.op == "OPEN"] == [0, 150_000]


@pytest.mark.parametrize("name", ["NoLocationException", "RouterResolveException"])
def test_a_router_may_know_no_place_for_a_files_number(fs, start, name):
    (fs.root / "a+b").write_text("text")
    fs.inject("GETFILESTATUS", RemoteError(name), path="/.reserved/")
    assert start().read_file(f"{fs.url}/a+b") == "text"
    assert fs.heal() == 0


@pytest.mark.parametrize(
    "name", ["NoRouteToHostException", "SocketException", "CannotObtainBlockLengthException"]
)
def test_a_data_nodes_own_trouble_may_pass(fs, start, name):
    (fs.root / "a").write_text("text")
    fs.inject("OPEN", RemoteError(name))
    assert start().read_file(f"{fs.url}/a") == "text"
    assert fs.heal() == 0


def test_nothing_is_below_a_file_for_an_ordinary_user(fs, start):
    (fs.root / "a").touch()
    assert not start(HADOOP_USER_NAME="ann").exists(f"{fs.url}/a/below")


def test_a_folder_with_a_percent_sign_may_change_during_a_write(fs, start):
    folder = fs.root / "a%20b"
    folder.mkdir()
    os.utime(folder, (1, 1))
    fs.inject("GETFILESTATUS", lambda _request: os.utime(folder), path="/.reserved/")
    start().write_file(f"{fs.url}/a%20b/c", "text")
    assert fs.heal() == 0
    assert names_in(fs) == ["a%20b"]
    assert (folder / "c").read_text() == "text"


def test_an_endless_error_is_cut_off(fs, start):
    fs.inject("*", RemoteError("AccessControlException", "x" * (2 << 20)))
    with failing("the reply is too long"):
        start().exists(fs.url)


@pytest.mark.long
def test_a_long_folder_is_listed(fs, start, monkeypatch):
    """A parser that is quadratic in the names takes minutes for this."""
    names = [f"{number:07}" for number in range(400_000)]
    fields = {"type": "FILE", "length": 1, "modificationTime": 1}
    reply = {"FileStatuses": {"FileStatus": [fields | {"pathSuffix": name} for name in names]}}
    monkeypatch.setattr(webhdfs._Handler, "liststatus", lambda _self: (200, reply))
    assert start().list_folder(fs.url) == names


def test_only_a_url_loads_libcurl_and_no_proxy_is_asked(fs, start, tmp_path):
    shell = start(http_proxy=f"http://{fs.data_address}")
    maps = Path(f"/proc/{shell.process.pid}/maps")
    assert shell.exists(tmp_path)
    assert "libcurl" not in maps.read_text()
    assert shell.exists(fs.url)
    assert "libcurl" in maps.read_text()
    assert [each.node for each in fs.requests] == ["name"]


# Finding the name node.


def describe_cluster(conf, fs):
    """As distributions write it, with an include and variables."""
    (conf / "core-site.xml").write_text(
        '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">'
        '<xi:include href="more.xml"/></configuration>'
    )
    write_configuration(conf / "more.xml", {"fs.defaultFS": "hdfs://main", "host": "127.0.0.1"})
    site = {"dfs.nameservices": "other, main", "dfs.ha.namenodes.main": "\n  a,b\n"}
    for name, address, host in zip("ab", fs.addresses, ("${host}", "0.0.0.0"), strict=True):
        site[f"dfs.namenode.rpc-address.main.{name}"] = f"127.0.0.1:{ord(name)}"
        site[f"dfs.namenode.http-address.main.{name}"] = address.replace("127.0.0.1", host)
    write_configuration(conf / "hdfs-site.xml", site)


def test_hadoops_configuration_leads_to_the_active_name_node(fs, start, conf):
    describe_cluster(conf, fs)
    (fs.root / "a").write_text("text")
    shell = start()
    for fs.active in (1, 0):
        for root in ("hdfs://", "hdfs://main", "webhdfs://main", "hdfs://127.0.0.1:97", fs.url):
            assert shell.read_file(f"{root}/a") == "text"
            assert shell.are_same(f"{root}/a", "hdfs:///a")
    with failing(f'{conf} does not describe "else". Set HADOOP_CONF_DIR'):
        shell.exists("hdfs://else/a")


def test_an_observer_is_passed_over_also_if_it_was_active_before(fs, start, conf):
    describe_cluster(conf, fs)
    shell = start()
    fs.observer, fs.active = 0, 1
    shell.write_file("hdfs:///a", "text")
    assert shell.read_file("hdfs:///a") == "text"
    fs.observer, fs.active = 1, 0
    wait_until(lambda: shell.exists("hdfs:///a"), "the change to be noticed")


def test_the_configuration_is_read_as_hadoop_3_reads_it(fs, start, conf):
    (conf / "core-site.xml").write_text(
        '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">'
        '<property name="fs.defaultFS" value="hdfs://127.0.0.1:8020" final="true"/>'
        f'<xi:include href="file://{conf}/more.xml"/></configuration>'
    )
    web = "${env.NO_SUCH_HOST:-127.0.0.1}:${env.WEB_PORT-none}"
    write_configuration(conf / "more.xml", {"dfs.namenode.http-address": web})
    write_configuration(conf / "hdfs-site.xml", {"fs.defaultFS": "file:///", "dfs.namenode.http-address": ""})
    assert start(WEB_PORT=fs.addresses[0].partition(":")[2]).is_folder("hdfs:///")
    assert fs.count("GETFILESTATUS") == 1


def test_configurations_nest_and_an_included_file_may_be_one_property(fs, start, conf):
    (conf / "core-site.xml").write_text(
        '<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><configuration>'
        '<property name="fs.defaultFS" value="hdfs://127.0.0.1:8020"/><xi:include href="web.xml"/>'
        "</configuration></configuration>"
    )
    (conf / "web.xml").write_text(f'<property name="dfs.namenode.http-address" value="{fs.addresses[0]}"/>')
    assert start().is_folder("hdfs:///")
    (conf / "web.xml").write_text("<configuration>" * 100 + "</configuration>" * 100)
    with failing("web.xml includes itself, or nests more than 32 deep"):
        start().is_folder("hdfs:///")


def test_a_single_name_node_is_found_by_the_default_file_system(fs, start, conf):
    write_configuration(conf / "core-site.xml", {"fs.defaultFS": "hdfs://127.0.0.1:8020"})
    web = fs.addresses[0].replace("127.0.0.1", "0.0.0.0")
    write_configuration(conf / "hdfs-site.xml", {"dfs.namenode.http-address": web})
    shell = start()
    assert all(shell.is_folder(f"hdfs://{host}/") for host in ("", "127.0.0.1", "127.0.0.1:8020"))


def test_the_setting_names_nodes_of_which_one_is_dead_and_the_others_change_over(fs, start, processes):
    addresses = [f"127.0.0.1:{processes.reserve_port()}", *fs.addresses]
    shell = start(GRADWIRE_HDFS_NAME_NODES=",".join(f"http://{address}" for address in addresses))
    fs.active = None
    shell.ask("write_file", "hdfs://logical/a", "text")
    wait_until(lambda: len(fs.requests) >= 4, "two rounds of tries")
    fs.inject("RENAME", lambda _request: setattr(fs, "active", 0))
    fs.active = 1
    shell.answer()
    assert (fs.root / "a").read_text() == "text"


def test_the_setting_serves_one_file_system_that_the_configuration_lacks(fs, start, conf, tmp_path):
    describe_cluster(conf, fs)
    with WebHdfs(tmp_path / "second") as second:
        shell = start(GRADWIRE_HDFS_NAME_NODES=f"http://{second.addresses[0]}")
        for url in ("hdfs://main/a", "hdfs://second/b", "hdfs:///c", "hdfs://second/d"):
            shell.write_file(url, "text")
        with failing("already stands for hdfs://second, and hdfs://third may be another file system"):
            shell.write_file("hdfs://third/e", "text")
    assert (names_in(fs), names_in(second)) == (["a", "c"], ["b", "d"])


def test_what_cannot_be_resolved_is_explained(fs, start, conf):
    shell = start()
    for url, cause in {
        "hdfs://logical/a": "holds no configuration of Hadoop. Set HADOOP_CONF_DIR .*_HDFS_NAME_NODES",
        "hdfs:/logical/a": "two slashes .* pathlib",
        "webhdfs://me@127.0.0.1:1/a": "only a host and a port",
        "webhdfs://127.0.0.1:1/a:b": "no colon",
        "s3://bucket/a": "a path is local, or starts with hdfs://",
    }.items():
        with failing(cause):
            shell.exists(url)
    with failing("GRADWIRE_HDFS_NAME_NODES must list web addresses"):
        start(GRADWIRE_HDFS_NAME_NODES="127.0.0.1:1").exists("hdfs:///a")
    with failing("mixes http and https"):
        start(GRADWIRE_HDFS_NAME_NODES=f"https://{fs.addresses[0]},http://{fs.addresses[1]}").exists(
            "hdfs:///a"
        )
    (conf / "hdfs-site.xml").write_text("<configuration><property>")
    with failing(r"hdfs-site\.xml is not sound XML"):
        shell.exists("hdfs:///a")
    assert [shell.folder_of(url) for url in ("hdfs:///a", "hdfs://b/c/d", "hdfs://b/")] == [
        "hdfs:///",
        "hdfs://b/c",
        "hdfs://b/",
    ]


# Identity and TLS.


def test_the_user_is_hadoops_or_the_sessions(fs, start):
    fs.owner = "ann & bob"
    start(HADOOP_USER_NAME=fs.owner, USER="eve").write_file(f"{fs.url}/a", "text")
    start(USER=fs.owner).write_file(f"{fs.url}/b", "text")
    with failing("AccessControlException: Permission denied: user=eve"):
        start(USER="eve").create_file(f"{fs.url}/c")
    assert names_in(fs) == ["a", "b"]


def writable(data):
    return (bytes([len(data)]) if len(data) < 128 else bytes([0x8E, *len(data).to_bytes(2, "big")])) + data


def token(kind, service):
    return [random.Random(service).randbytes(300), b"\xfb\xff password", kind.encode(), service.encode()]


def url_string(fields):
    return base64.urlsafe_b64encode(b"".join(map(writable, fields))).decode().rstrip("=")


def token_file(version, tokens):
    if version == 0:
        entries = [b"".join(map(writable, [b"alias", *fields])) for fields in tokens]
        return b"HDTS\0" + bytes([len(tokens)]) + b"".join(entries) + b"\0"

    def delimited(data):
        return (
            bytes([len(data)]) if len(data) < 128 else bytes([len(data) & 127 | 128, len(data) >> 7])
        ) + data

    def message(*fields):
        return b"".join(bytes([number << 3 | 2]) + delimited(data) for number, data in enumerate(fields, 1))

    return b"HDTS\1" + delimited(b"".join(message(message(b"alias", message(*each))) for each in tokens))


@pytest.mark.parametrize("version", [0, 1])
def test_the_file_systems_token_is_taken_from_yarns_file(fs, start, conf, tmp_path, version):
    describe_cluster(conf, fs)
    ours, theirs = (token("HDFS_DELEGATION_TOKEN", f"ha-hdfs:{name}") for name in ("main", "other"))
    yarns = token("YARN_AM_RM_TOKEN", "")
    fs.token, file = url_string(ours), tmp_path / "container_tokens"

    def write(content):
        file.write_bytes(content)
        start(HADOOP_TOKEN_FILE_LOCATION=file).write_file("hdfs:///a", "text")

    write(token_file(version, [yarns, theirs, ours]))
    assert not any("user.name" in request.query for request in fs.requests)
    with failing("Authentication required"):
        write(token_file(version, [yarns]))
    with failing("tokens for ha-hdfs:other and ha-hdfs:other, and none is plainly for"):
        write(token_file(version, [theirs, theirs]))
    with failing("HADOOP_TOKEN_FILE_LOCATION is .*: it is (cut short|damaged)"):
        write(token_file(version, [ours])[:-30])


def test_a_token_appears_in_no_error_or_log(fs, start):
    fs.token = "right-secret"
    wrong = start(GRADWIRE_HDFS_TOKEN="wrong-secret", GRADWIRE_LOG="debug")
    with failing(r"InvalidToken: token \(\(hidden\)\) can't be found"):
        wrong.exists(fs.url)
    right = start(GRADWIRE_HDFS_TOKEN=fs.token, GRADWIRE_LOG="debug")
    right.write_file(f"{fs.url}/a", "text")
    fs.inject("OPEN", lambda request: RemoteError("IOException", f"bad URL {request.query}"), times=100)
    with failing("bad URL"):
        right.read_file(f"{fs.url}/a")
    for shell in (wrong, right):
        assert "secret" not in shell.process.stdout + shell.process.stderr


@pytest.mark.long
def test_hdfs_knows_the_token_that_is_read_from_its_own_file(fs, start, real_hdfs, tmp_path):
    file = tmp_path / "tokens"
    real_hdfs.run("hdfs.tools.DelegationTokenFetcher", "--renewer", getpass.getuser(), file)
    assert start(HADOOP_TOKEN_FILE_LOCATION=file).exists(fs.url)
    # Without Kerberos it asks for no token, but it does check one that it is to renew.
    status, reply = real_hdfs.call(
        "PUT", "/", "RENEWDELEGATIONTOKEN", token=fs.requests[0].query["delegation"]
    )
    assert status == 200, reply


@pytest.mark.long
def test_a_log_goes_on_through_a_real_failover(start, real_hdfs):
    shell, path = start(**real_hdfs.environment), f"/{uuid.uuid4().hex}"
    shell.open_log(f"hdfs://{path}")
    shell.log("before ")
    real_hdfs.fail_over_to(1 - real_hdfs.active)
    shell.log("after")
    assert real_hdfs.get(path) == b"before after"


def test_a_process_can_exit_while_a_thread_uses_tls(start, tmp_path):
    certificate = write_certificate(tmp_path / "ours.pem")
    with WebHdfs(tmp_path / "hdfs", certificate=certificate) as fs:
        shell = start(GRADWIRE_HDFS_CA=certificate)
        shell.ask("exit_while_writing", f"{fs.url}/a")
        assert shell.process.wait().returncode == 0, shell.process


def test_tls_is_verified(start, tmp_path):
    certificate = write_certificate(tmp_path / "ours.pem")
    with WebHdfs(tmp_path / "hdfs", certificate=certificate) as fs:
        trusting = start(GRADWIRE_HDFS_CA=certificate)
        trusting.write_file(f"{fs.url}/a", TEXT)
        assert trusting.read_file(f"{fs.url}/a") == TEXT
        fs.requests.clear()
        with failing("certificate.*GRADWIRE_HDFS_CA"):
            start().exists(fs.url)
        with failing("certificate subject name"):
            trusting.exists(fs.url.replace("127.0.0.1", "localhost"))
        with failing("GRADWIRE_HDFS_CA"):
            start(GRADWIRE_HDFS_CA=os.devnull).exists(fs.url)
        assert fs.requests == []
        fs.scheme = "http"
        with failing("names a data node without"):
            trusting.read_file(f"{fs.url}/a")
