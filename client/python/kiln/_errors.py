"""An exception for each status that a caller may want to tell from the others."""


class Error(Exception):
    """Whatever Kiln refuses or fails to do."""


class InvalidError(Error, ValueError):
    """A wrong argument, shape or overlap."""


class ProgramError(Error, ValueError):
    """A mistake in a program's text or types."""


class LimitError(Error):
    """A stated limit or a quota was passed."""


class NoMemoryError(Error, MemoryError):
    """The host or the device is out of memory."""


class NotFoundError(Error, LookupError):
    """There is no such device or named array, or an array went with its daemon."""


class DeniedError(Error, PermissionError):
    """The caller may not do this."""


class NoDaemonError(Error, ConnectionError):
    """Nothing listens, and no daemon could be started."""


class DisconnectedError(Error, ConnectionError):
    """The daemon has gone. The next call looks for one again."""


class WorkerLostError(Error):
    """The worker died during the call, whose outputs are undefined. All arrays live on."""


class ForkedError(Error):
    """A device array was made before fork(), and is the parent's."""


class ExportError(Error, BufferError):
    """A device array cannot be shared through DLPack."""


class BrokenCaptureError(ExportError):
    """A wait for the GPU met a graph's capture that could not be seen beforehand."""


def forked_error(what: str) -> ForkedError:
    return ForkedError(
        f"{what} is a device array from before fork(), which only the parent can use; "
        "kiln.publish() it there, and kiln.open_named() it here"
    )


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidError,
    2: ProgramError,
    3: LimitError,
    4: NoMemoryError,
    5: NotFoundError,
    6: DeniedError,
    7: NoDaemonError,
    8: DisconnectedError,
    9: WorkerLostError,
    13: ForkedError,
}
