"""Connections under other identities, which takes root."""

import contextlib
import os

import pytest

from .abi import library
from .wire import Client


def open_to_all(daemon):
    if os.geteuid() != 0:
        pytest.skip("only root can connect as other users")
    try:
        os.setgroups(os.getgroups())
    except PermissionError:
        pytest.skip("this root may not change its identity")
    library()  # which they may not be able to read
    daemon.folder.chmod(0o711)
    os.chmod(daemon.socket, 0o666)


def become(uid):
    """For good, so only in a child."""
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)


@contextlib.contextmanager
def acting_as(uid, groups=()):
    """The kernel notes the identity at connect(), so it need be borrowed for that long only."""
    own_groups, own_gid = os.getgroups(), os.getegid()
    try:
        os.setgroups(list(groups))
        os.setegid(uid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)


def connect_as(daemon, uid, device, groups=()):
    open_to_all(daemon)
    with acting_as(uid, groups):
        return Client(daemon.socket, device)
