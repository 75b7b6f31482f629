"""Runs the kiln command in a folder."""

import json
import subprocess

from .daemons import PATIENCE_SECONDS, product_environment, program


class Command:
    def __init__(self, folder, **variables):
        self.folder = folder
        self.environment = product_environment(**variables)

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [program("kiln"), *arguments], cwd=self.folder, env=self.environment, **pipes | options
        )

    def run(self, *arguments, status=0, send=None, **options):
        """Checks the exit status, and gives standard output's bytes and standard error's text."""
        if send is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*arguments, **options) as process:
            try:
                out, errors = process.communicate(send, timeout=PATIENCE_SECONDS)
            finally:
                process.kill()
        assert process.returncode == status, errors.decode()
        return out, errors.decode()

    def __call__(self, *arguments, **options):
        """What the command prints."""
        return self.run(*arguments, **options)[0].decode().removesuffix("\n")

    def json(self, *arguments, **options):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self(*arguments, "--json", **options), parse_constant=refuse)

    def error(self, *arguments, status=1, **options):
        """The message of a command that fails and prints nothing else."""
        out, errors = self.run(*arguments, status=status, **options)
        assert not out
        return errors
