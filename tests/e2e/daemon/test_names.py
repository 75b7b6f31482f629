"""Named arrays as kilnd keeps them: spelling, views, replacement, paging and sharing."""

import grp
import os
import pwd

import numpy as np
import pytest

from support.binding import KilnError, buffer_of
from support.users import connect_as
from support.wire import DENIED, FLOAT32, INVALID, LIMIT, NOT_FOUND, Client, memfd, vector

OWNER, COLLEAGUE, STRANGER, TEAM = 61001, 61002, 61003, 61100


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("", INVALID, "cannot be empty"),
        ("n" * 129, LIMIT, "the limit is 128"),
        *((name, INVALID, "cannot name an array") for name in ("a/b", "a b", "-a", ".", "é")),
        ("a\nb", INVALID, "'a?b'"),
    ],
)
def test_a_bad_name_is_refused(client, name, status, words):
    client.refused(status, words, "publish", name=name, buffer=client.create(4), layout=vector(1))


def matrix(shape, strides):
    return {"dtype": FLOAT32, "shape": shape, "strides": strides}


@pytest.mark.parametrize(
    ("offset", "layout", "status", "words"),
    [
        (0, vector(17), INVALID, "outside its buffer"),
        (4, vector(16), INVALID, "outside its buffer"),
        (56, vector(16, -4), INVALID, "outside its buffer"),
        (68, vector(0), INVALID, "outside its buffer"),
        (2**64 - 4, vector(2), INVALID, "outside its buffer"),
        (0, vector(5, 2**62), INVALID, "outside its buffer"),
        (0, matrix([2, 2], [-(2**63)] * 2), INVALID, "outside its buffer"),
        (0, matrix([2**32] * 2, [0, 0]), LIMIT, "2^63 bytes"),
        (2, vector(1), INVALID, "offset is not a multiple"),
        (0, vector(2, 6), INVALID, "strides are not multiples"),
        (0, vector(-1), INVALID, "negative"),
        (0, matrix([1] * 9, [4] * 9), LIMIT, "9 dimensions"),
        (0, matrix([1], []), INVALID, "0 strides"),
        (0, {"dtype": 99}, INVALID, "not a dtype"),
    ],
)
def test_a_bad_view_is_refused(client, offset, layout, status, words):
    buffer = client.create(64)
    client.refused(status, words, "publish", name="v", buffer=buffer, offset=offset, layout=layout)
    client.refused(NOT_FOUND, "no array named 'v'", "open_named", id=2, name="v")


@pytest.mark.parametrize(
    ("offset", "layout"),
    [(60, vector(16, -4)), (64, vector(0)), (60, matrix([], [])), (0, matrix([4, 4], [4, 16]))],
)
def test_a_view_comes_back_as_it_was_published(client, offset, layout):
    name = "w_1.b-" + "n" * 122
    client.ask("publish", name=name, buffer=client.create(64), offset=offset, layout=layout)
    named = client.ask("open_named", id=2, name=name).buffer.named
    assert (named.name, named.device, named.offset) == (name, client.device, offset)
    assert matrix(list(named.layout.shape), list(named.layout.strides)) == layout
    client.ask("remove_named", name=name)
    client.refused(NOT_FOUND, "no array named", "remove_named", name=name)


def test_a_host_buffer_cannot_be_named(client):
    with memfd(4) as file:
        client.ask("attach_buffer", file, id=1)
    client.refused(INVALID, "device buffer", "publish", name="h", buffer=1, layout=vector(1))


def test_open_handles_keep_what_was_replaced_or_removed(connection, stream):
    old, new = np.arange(5, dtype="int16"), np.ones((2, 3))
    handles = []
    for values in (old, new):
        with_name = stream.put(values, "device")
        connection.publish("replaced", with_name)
        buffer_of(with_name).release()
        handles.append(connection.open_named("replaced"))
    connection.remove_named("replaced")
    np.testing.assert_array_equal(stream.get(handles[0]), old, strict=True)
    np.testing.assert_array_equal(stream.get(handles[1]), new, strict=True)
    with pytest.raises(KilnError, match="no array named 'replaced'"):
        connection.open_named("replaced")


def test_a_full_table_of_names_is_listed_in_pages(start_daemon):
    names = [f"{i * 37 % 4096:04}".ljust(128, "n") for i in range(4096)]
    with Client(start_daemon("cpu").socket, "cpu") as client:
        buffer = client.create(4)
        for name in names:
            client.publish(name, buffer)
        client.refused(LIMIT, "4096 named", "publish", name="x", buffer=buffer, layout=vector(1))
        client.publish(names[0], buffer)
        assert client.names() == sorted(names)

        first = client.ask("list_named").names
        client.ask("remove_named", name=first.names[-1].name)
        second = client.ask("list_named", after=first.next).names
        assert second.names[0].name == sorted(names)[len(first.names)]
        client.refused(INVALID, "'after'", "list_named", after="nonsense")


def test_users_and_groups_go_by_their_names(client):
    try:
        user, group = pwd.getpwuid(os.geteuid()).pw_name, grp.getgrgid(os.getegid()).gr_name
    except KeyError:
        pytest.skip("this user has no name")
    client.publish("mine", client.create(4), group=group)
    buffer = client.ask("open_named", id=2, name=f"{user}/mine").buffer
    assert (buffer.named.name, buffer.named.owner, buffer.named.group) == ("mine", user, group)
    assert not buffer.read_only
    client.ask("remove_named", name="mine")


def test_only_the_group_sees_a_shared_array_and_only_to_read(start_daemon):
    daemon = start_daemon("cpu")
    with (
        connect_as(daemon, OWNER, "cpu", [TEAM]) as owner,
        connect_as(daemon, COLLEAGUE, "cpu", [1, TEAM]) as colleague,
        connect_as(daemon, STRANGER, "cpu") as stranger,
    ):
        owner.publish("private", owner.create(4))
        owner.publish("shared", owner.create(4), group=str(TEAM))
        stranger.publish("shared", stranger.create(8))
        shared, private = f"{OWNER}/shared", f"{OWNER}/private"

        assert owner.names() == ["private", "shared"]
        assert colleague.names() == [shared]
        assert stranger.names() == ["shared"]
        assert stranger.ask("open_named", id=2, name="shared").buffer.size == 8
        stranger.refused(NOT_FOUND, "that you may read", "open_named", id=3, name=shared)
        stranger.refused(NOT_FOUND, "that you may read", "remove_named", name=shared)
        colleague.refused(NOT_FOUND, "that you may read", "open_named", id=1, name=private)

        assert colleague.ask("open_named", id=1, name=shared).buffer.read_only
        colleague.refused(DENIED, "only its owner", "remove_named", name=shared)
        view = {"name": "y", "buffer": 1, "layout": vector(1)}
        colleague.refused(DENIED, "another user's array", "publish", **view)
        stranger.refused(DENIED, "not in it", "publish", **view, group=str(TEAM))
        stranger.refused(NOT_FOUND, "no group", "publish", **view, group="no-such-group")

        owner.publish("shared", 1)
        assert colleague.names() == []
