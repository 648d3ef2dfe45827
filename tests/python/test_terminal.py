"""The program's text on a terminal."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios


def test_text_is_wrapped_between_words_on_a_terminal_and_nowhere_else():
    command = [os.environ["MANTISSA"], "advise", "--data", "generated:wide-range", "--policy", "mixed_float16"]
    command += ["--epochs", "1"]
    piped = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    with subprocess.Popen(command, stdout=terminal, stderr=subprocess.DEVNULL):
        os.close(terminal)
        printed = b""
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while part := os.read(reader, 4096):
                printed += part
    os.close(reader)

    assert printed.decode().split() == piped.split()
    assert max(map(len, printed.decode().splitlines())) <= 60 < max(map(len, piped.splitlines()))
