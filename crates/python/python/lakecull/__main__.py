"""The `lakecull` command."""

import signal
import sys

import lakecull._native


def main() -> None:
    # Python's handler would only note Ctrl-C for later. A change installs a handler of its own.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(lakecull._native.main(["lakecull", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
