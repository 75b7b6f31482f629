"""Raw connections under other identities, which takes root."""

import os

import pytest

from .wire import Client


def connect_as(daemon, uid, device, groups=()):
    """The kernel notes the identity at connect(), so it is borrowed for that long only."""
    if os.geteuid() != 0:
        pytest.skip("only root can connect as other users")
    daemon.folder.chmod(0o711)
    os.chmod(daemon.socket, 0o666)
    own_groups, own_gid = os.getgroups(), os.getegid()
    try:
        os.setgroups(list(groups))
    except PermissionError:
        pytest.skip("this root may not change its identity")
    try:
        os.setegid(uid)
        os.seteuid(uid)
        return Client(daemon.socket, device)
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups)
