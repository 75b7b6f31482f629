"""Kiln's messages as raw packets, with just enough of protobuf to need no package."""

import fcntl
import os
import socket
from types import SimpleNamespace

from .daemons import PATIENCE_SECONDS

INVALID, LIMIT, NO_MEMORY, NOT_FOUND, DENIED = 1, 3, 4, 5, 6
WORKER_LOST, DEVICE, PROTOCOL = 9, 10, 11
FLOAT32 = 15
MESSAGE_BYTES = 131072
SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL

# Fields in the order of their numbers, as NAME or NAME:TYPE. The default type is an unsigned
# number, "sints" is a packed list of signed ones, and "*" marks a repeated message.
SCHEMA = {
    "Empty": "",
    "Failure": "status message:str",
    "Layout": "dtype shape:sints strides:sints",
    "Device": "name:str model:str uuid:str memory_bytes",
    "Request": """hello:Hello attach_buffer:Id create_buffer:Create restore_buffer:Id
        release_buffer:Id open_stream:Empty publish:Publish open_named:OpenNamed
        remove_named:Name list_named:ListNamed status:Empty stop:Empty usage:ListUsage""",
    "Reply": """failure:Failure done:Empty welcome:Welcome buffer:Buffer stream:Stream
        names:Names status:Status usage:Usages""",
    "Hello": "version device:str process:str",
    "Welcome": "version device:Device release:str",
    "Id": "id",
    "Create": "id size",
    "Buffer": "size read_only generation named:Named memory",
    "Stream": "generation",
    "Name": "name:str",
    "Publish": "name:str buffer offset layout:Layout group:str",
    "OpenNamed": "id name:str memory",
    "Named": "name:str owner:str group:str device:str offset layout:Layout",
    "ListNamed": "after:str",
    "Names": "names:*Named next:str",
    "DeviceStatus": """device:Device state:str detail:str worker_pid restarts connections
        device_bytes host_bytes""",
    "Status": "version:str pid uptime_seconds devices:*DeviceStatus",
    "ListUsage": "after",
    "Usage": """scope connection device:str uid user:str pid process:str connections named_arrays
        device_bytes host_bytes failed_calls device_ns queue_ns calls:str""",
    "Usages": "rows:*Usage next",
    "Order": """serial grant:Grant revoke:Revoke add_stream:AddStream drop_connection:Revoke
        drain:Empty name_buffer:Revoke""",
    "Grant": "connection buffer memory size host read_only allocate named",
    "Revoke": "connection buffer",
    "AddStream": "connection uid pid tally account",
    "Report": "serial failure:Failure done:Empty granted:Empty ready:Device devices:Devices",
    "Devices": "devices:*Device",
    "StreamRequest": "prepare:Prepare open_feed:OpenFeed piece:Id close_feed:Empty cancel:Id",
    "Prepare": """plan program:str inputs:*Argument outputs:*Argument variant:str describe_only
        want_source extra_scalars:*Argument values:str fixes_slices""",
    "Argument": "name:str scalar layout:Layout",
    "OpenFeed": "plan wanted window_bytes",
}
FIELDS = {
    message: [field.partition(":")[::2] for field in fields.split()]
    for message, fields in SCHEMA.items()
}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varint(data):
    """Consumes it from an iterator of bytes; None at the end."""
    number = 0
    for index, byte in enumerate(data):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number
    return None


def encode_body(kind, value):
    if kind == "str":
        return value.encode() if isinstance(value, str) else value
    if kind == "sints":
        return b"".join(varint(n << 1 ^ n >> 63) for n in value)
    return encode(kind.lstrip("*"), **value)


def encode(message, /, **values):
    packed = b""
    for number, (name, kind) in enumerate(FIELDS[message], 1):
        if name not in values:
            continue
        value = values.pop(name)
        if not kind:
            packed += varint(number << 3) + varint(int(value))
            continue
        for item in value if kind[0] == "*" else [value]:
            body = encode_body(kind, item)
            packed += varint(number << 3 | 2) + varint(len(body)) + body
    assert not values, f"{message} has no {list(values)}"
    return packed


def decode_body(kind, body):
    if kind == "str":
        return body.decode(errors="replace")
    if kind == "sints":
        data = iter(body)
        return [n >> 1 ^ -(n & 1) for n in iter(lambda: read_varint(data), None)]
    return decode(kind.lstrip("*"), body)


def decode(message, packed):
    defaults = {"": 0, "str": "", "sints": ()}
    values = {name: [] if "*" in kind else defaults.get(kind) for name, kind in FIELDS[message]}
    data = iter(packed)
    while tag := read_varint(data):
        name, kind = FIELDS[message][(tag >> 3) - 1]
        value = read_varint(data)
        if kind:
            value = decode_body(kind, bytes(next(data) for _ in range(value)))
        values[name] = [*values[name], value] if "*" in kind else value
    return SimpleNamespace(**values)


def memfd(size, seals=SEALS):
    """As a file, which closes it."""
    file = os.fdopen(os.memfd_create("test", os.MFD_ALLOW_SEALING), "r+b", buffering=0)
    file.truncate(size)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
    return file


class Endpoint:
    """One end of a socket. It keeps the descriptors that it is sent until it is closed."""

    def __init__(self, connected, incoming):
        self.socket = connected
        self.socket.settimeout(PATIENCE_SECONDS)
        self._incoming = incoming
        self._kept = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()
        self.close_received()

    def close_received(self):
        while self._kept:
            os.close(self._kept.pop())

    def send_packet(self, packet, files=()):
        socket.send_fds(self.socket, [packet], [file.fileno() for file in files])

    def receive(self):
        """The next message, with its `fds`; None at a hang-up."""
        try:
            packet, fds, _, _ = socket.recv_fds(self.socket, MESSAGE_BYTES, 4)
        except ConnectionResetError:
            return None
        self._kept += fds
        return SimpleNamespace(**vars(decode(self._incoming, packet)), fds=fds) if packet else None

    def is_quiet(self):
        self.socket.setblocking(False)
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return True
        finally:
            self.socket.settimeout(PATIENCE_SECONDS)
        return False


class Client(Endpoint):
    """A control connection. With `device` None, it has not said hello."""

    def __init__(self, path, device=None):
        connected = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connected.connect(str(path))
        super().__init__(connected, "Reply")
        self._last_id = 0
        if device:
            self.device = self.ask("hello", version=1, device=device).welcome.device.name

    def new_id(self):
        self._last_id += 1
        return self._last_id

    def send(self, kind, *files, **fields):
        self.send_packet(encode("Request", **{kind: fields}), files)

    def success(self):
        reply = self.receive()
        assert reply, "the daemon hung up"
        assert not reply.failure, reply.failure
        return reply

    def failure(self, status, words):
        failure = self.receive().failure
        assert failure, "the request succeeded"
        assert failure.status == status, failure
        assert words in failure.message

    def ask(self, kind, *files, **fields):
        self.send(kind, *files, **fields)
        return self.success()

    def refused(self, status, words, kind, *files, **fields):
        self.send(kind, *files, **fields)
        self.failure(status, words)

    def create(self, size):
        buffer = self.new_id()
        assert self.ask("create_buffer", id=buffer, size=size).buffer.size == size
        return buffer

    def publish(self, name, buffer, length=1, **fields):
        self.ask("publish", name=name, buffer=buffer, layout=vector(length), **fields)

    def devices(self):
        return {row.device.name: row for row in self.ask("status").status.devices}

    def names(self):
        names, after = [], ""
        while True:
            page = self.ask("list_named", after=after).names
            names += [named.name for named in page.names]
            if not (after := page.next):
                return names


def vector(length, stride=4):
    return {"dtype": FLOAT32, "shape": [length], "strides": [stride]}
