"""Test this image's TensorFlow on each GPU that the container has."""

import argparse
import signal
import sys

from tf_blackwell.core.console import say
from tf_blackwell.core.errors import Error
from tf_blackwell.runtime.selftest import speed
from tf_blackwell.runtime.selftest.formats import FORMATS
from tf_blackwell.runtime.selftest.manifest import Manifest
from tf_blackwell.runtime.selftest.report import CHECK_SECONDS
from tf_blackwell.runtime.selftest.suite import run_suite


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tf-selftest",
        description=__doc__,
        epilog="Exit status: 0 passed, 1 failed, 2 bad input, 3 a GPU could not be used.",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--gpu", action="append", default=[], metavar="UUID", help="only this GPU")
    where.add_argument("--cpu", action="store_true", help="run on CPU, which verifies no GPU")
    shape = parser.add_mutually_exclusive_group()
    for name in ("json", "junit", "markdown"):
        shape.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help="the report's format"
        )
    shape.add_argument(
        "--speed", action="store_true", help="only time training with and without tuning"
    )
    parser.add_argument(
        "--timeout", type=int, default=CHECK_SECONDS, metavar="SECONDS", help="for each check"
    )
    arguments = parser.parse_args()
    if not 1 <= arguments.timeout <= 86400:
        parser.error("--timeout must be from 1 to 86400")
    if arguments.speed and arguments.cpu:
        parser.error("--speed needs a GPU, and cannot go with --cpu")

    # As a container's first process, it would otherwise ignore `docker stop`.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.speed:
            print(speed.compare(Manifest.read(), arguments.gpu, arguments.timeout))
            return 0
        report = run_suite(Manifest.read(), arguments.gpu, arguments.cpu, arguments.timeout)
    except Error as error:
        say(f"error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    print(FORMATS[arguments.format or "table"](report))
    return report.exit_code(arguments.cpu)


if __name__ == "__main__":
    sys.exit(main())
